based_on: iguana.yml
title: La Iguaná, Medellín, Colombia (all years)
notes: All mapped landslides, as points. The date of the land cover map is not stated.
landslides: Deslizamientos_Iguana.gpkg
