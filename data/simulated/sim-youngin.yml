title: Simulated stand-in for Youngin
notes: >-
  The area and the 1,149 landslides are those of the transfer paper; the ground, the maps and the
  landslides are simulated. What it shares with the stand-in for Boun has the same planted effect,
  under other codes. Gneiss, clay loam and chestnut woods occur only here.
area_km2: 66
cell_size: 20
width_to_height: 1.9
terrain: {mean_slope: 18, lowest_m: 60, channel_head_ha: 1.5}
landslides: {all: 1149}
layers:
  soil_topography:
    kind: classes
    patches: 12
    follows: {slope: 0.8, elevation: 0.8}
    shares: {Plain: 8, Valley: 14, Foot slope: 18, Hill: 25, Mountain: 35}
  soil_texture:
    kind: classes
    patches: 14
    shares: {Sandy loam: 30, Loam: 35, Silt loam: 23, Clay loam: 12}
  soil_drainage:
    kind: classes
    patches: 14
    follows: {slope: 0.6}
    shares: {Poor: 6, Moderate: 22, Good: 42, Excessive: 30}
  soil_material:
    kind: classes
    patches: 12
    follows: {elevation: 0.7}
    shares: {Alluvium: 12, Colluvium: 25, Granite residuum: 40, Metamorphic residuum: 23}
  soil_thickness:
    kind: classes
    patches: 14
    follows: {slope: 0.5}
    shares: {Deep: 18, Moderate: 37, Shallow: 33, Very shallow: 12}
  forest_type:
    kind: classes
    patches: 20
    follows: {slope: 0.5}
    shares: {Non-forest: 25, Pine: 25, Larch: 8, Mixed: 17, Broadleaf: 18, Chestnut: 7}
  forest_diameter:
    kind: classes
    patches: 20
    shares: {Very small: 20, Small: 45, Medium: 27, Large: 8}
  forest_density:
    kind: classes
    patches: 20
    shares: {Loose: 22, Moderate: 43, Dense: 35}
  geology:
    kind: classes
    patches: 6
    shares: {Biotite granite: 40, Two-mica granite: 15, Phyllite: 15, Gneiss: 30}
  land_use:
    kind: classes
    patches: 25
    follows: {slope: 1.0, elevation: 1.0}
    shares: {Water: 3, Urban: 9, Farmland: 25, Barren: 5, Forest: 58}
law:
  slope: 0.9
  curvature: -0.3
  aspect_cosine: -0.3
  soil_texture: {Sandy loam: 0.5}
  soil_drainage: {Poor: -.inf, Excessive: 0.4}
  forest_type: {Pine: 0.5, Broadleaf: -0.4}
  forest_diameter: {Very small: 0.6, Large: -0.8}
  geology: {Biotite granite: 0.6, Gneiss: 0.8}
  land_use: {Water: -.inf, Urban: -.inf, Barren: 0.7}
small: {area_km2: 4, landslides: {all: 150}}
full_size: {cell_size: 5, cells: 2633346}
