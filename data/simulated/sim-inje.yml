title: Simulated stand-in for Inje
notes: >-
  The grid of 232 by 370 cells and the 446 landslides are those of the Inje paper; the ground, the
  maps and the landslides are simulated. The coefficient of slope changes smoothly from place to
  place, and every other coefficient is constant.
area_km2: 8.584
cell_size: 10
width_to_height: 1.595
terrain: {mean_slope: 26, lowest_m: 250, channel_head_ha: 0.6}
layers:
  soil_drainage: {kind: levels, patches: 14, follows: {slope: 0.4}, shares: {1: 8, 2: 17, 3: 30, 4: 30, 5: 15}}
  soil_thickness: {kind: levels, patches: 14, follows: {slope: -0.4}, shares: {1: 20, 2: 35, 3: 30, 4: 15}}
  timber_diameter: {kind: levels, patches: 18, shares: {0: 10, 1: 30, 2: 40, 3: 20}}
  timber_density: {kind: levels, patches: 18, follows: {elevation: 0.3}, shares: {0: 10, 1: 20, 2: 35, 3: 35}}
landslides: {all: 446}
law: {slope: 0.6, curvature: -0.4, aspect_cosine: -0.4, soil_thickness: 0.3, timber_diameter: -0.5}
varying: {slope: 1.0}
small: {area_km2: 4, cell_size: 20, landslides: {all: 300}}
