title: La Iguaná, Medellín, Colombia
dataset: iguana
credit: E. Aristizábal.
licence: None stated.
notes: >-
  Landslides are points, each with a year. The five years with the most landslides are the events.
  The other years, and the few points whose year is unreadable, belong to none. The date of the
  land cover map is not stated.
dem: DEM_10m.tif
surveyed: Cuenca_Iguana.shp
landslides:
  2001: {path: Deslizamientos_Iguana.gpkg, where: "Name = '2001'"}
  2006: {path: Deslizamientos_Iguana.gpkg, where: "Name = '2006'"}
  2012: {path: Deslizamientos_Iguana.gpkg, where: "Name = '2012'"}
  2019: {path: Deslizamientos_Iguana.gpkg, where: "Name = '2019'"}
  2022: {path: Deslizamientos_Iguana.gpkg, where: "Name = '2022'"}
layers:
  geology:
    path: geology_5m.tif
    kind: classes
    labels:
      1: Slope and river deposits
      2: Soils on metamorphic rock
      3: Soils on volcanic rock
      4: Soils on granitic rock
      5: Soils on volcanic rock
  land_cover:
    path: landcover_5m.tif
    kind: classes
    labels:
      1: Forest and scrub
      2: Pasture and bare soil
      3: Formal urban
      4: Informal urban
      5: Estates and farms
