title: Vu Gia–Thu Bon basin, Vietnam
dataset: vu-gia
credit: >-
  Meinhardt, Fink and Tuenschel (2015), doi:10.1016/j.geomorph.2014.12.042. The factors were
  classed by students at the University of Jena.
licence: Unclear
notes: |
  The landslides were mapped from roads, so the surveyed area is the ground in sight of them. A slide beside the road is also the easiest to see, and road cuts cause slides of their own: these data cannot tell the two apart. The land cover map carries a trace of the roads too, since its settlement class follows them.

  There is no DEM. All twelve factors come already classed, and the class limits do not come with the files, so most classes are only numbered. Distances to roads and rivers are rings, numbered outward. The lithology and soil legends are second-hand.
surveyed: {path: view15_30q3_binär.tif, value: 1}
landslides: all_slides_singlep.shp
layers:
  slope: {path: slope_reclass_reprojected.tif, kind: classes, labels: &numbered
    {1: class 1, 2: class 2, 3: class 3, 4: class 4, 5: class 5, 6: class 6, 7: class 7, 8: class 8}}
  aspect: {path: aspect_reclass_reproject.tif, kind: classes, labels: *numbered}
  plan_curvature: {path: curvature_planar_reclass_reproject.tif, kind: classes, labels: *numbered}
  profile_curvature: {path: curvature_profile_reclass_reproject.tif, kind: classes, labels: *numbered}
  wetness: {path: twi_reclass_reprojected.tif, kind: classes, labels: *numbered}
  stream_power: {path: Reclass_SPI_reproject.tif, kind: classes, labels: *numbered}
  rainfall:
    path: precip_va3dayinterval_ordkriging_AOI_reclass_reproject.tif
    kind: classes
    labels: *numbered
  river_distance:
    path: rivers_setnull_mrb500_100_viewshed_reproject.tif
    kind: classes
    labels: &rings {1: ring 1, 2: ring 2, 3: ring 3, 4: ring 4, 5: ring 5, 6: beyond ring 5}
  road_distance:
    path: roads_mrb250_50_viewshed_reclass_reproject.tif
    kind: classes
    labels: *rings
  lithology:
    path: litho1_reprojected.tif
    kind: classes
    labels: {1: extrusive, 2: sedimentary, 3: metamorphic, 4: intrusive, 5: unconsolidated, 6: undefined}
  soil:
    path: soil1_repro.tif
    kind: classes
    labels: {1: unmapped, 2: water, 3: Ferralsol, 4: Fluvisol, 5: Gleysol, 6: Leptosol, 7: Luvisol,
      8: Nitisol, 9: Arenosol, 10: Acrisol, 11: Solonchak}
  land_cover:
    path: VGTB_LandCover_2010_v2_reprojected.tif
    kind: classes
    labels: {1: forest, 2: cropland, 3: grassland, 4: water, 5: settlement, 6: other, 9: unmapped}
