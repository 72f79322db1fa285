title: Simulated stand-in for Putunpunas
notes: >-
  The area and the years are those of the Taiwan paper, which gives no count of landslides.
  The ground, the maps, the rain, the motion and the landslides are simulated. Most slopes creep in
  the year of their failure, and half as fast in the year before. A year's landslides strip its
  vegetation. An unmapped weakness makes the same places fail year after year.
area_km2: 61.21
cell_size: 20
terrain: {mean_slope: 31, lowest_m: 600, channel_head_ha: 2}
layers:
  vegetation: {kind: cover, bare: 0.15, patches: 45}
  rock_strength: {kind: levels, patches: 8, shares: {1: 8, 2: 14, 3: 20, 4: 22, 5: 18, 6: 12, 7: 6}}
  dip_slope: {kind: levels, patches: 14, shares: {0: 80, 1: 20}}
  rivers: {kind: rivers, area_km2: 0.5}
  roads: {kind: roads, count: 3}
  faults: {kind: traces, count: 3, strike: 20, length: 0.9}
  folds: {kind: traces, count: 16, strike: 30, length: 0.35}
landslides: {2007: 250, 2008: 320, 2009: 600, 2010: 420}
outlines: {median_m2: 3000, median_elongation: 2.5}
law: {slope: 0.6, rock_strength: -0.6, dip_slope: 0.4, aspect_cosine: -0.3, rain: 0.3, unmapped: 0.6}
unmapped_patches: 16
gauges: {count: 25, mean_mm: {2007: 3400, 2008: 3700, 2009: 4300, 2010: 2900}}
insar: {creep_mm_per_year: 30}
small:
  area_km2: 16
  cell_size: 40
  landslides: {2007: 80, 2008: 80, 2009: 80, 2010: 80}
  outlines: null
  insar__every_days: 45
  insar__points_per_km2: 150
