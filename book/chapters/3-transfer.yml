part: "Boun and Youngin: transfer"
pages:
  - page: transfer-balakot
    title: Balakot, west to east
    notebook: boun_youngin_transfer
    parameters: {site: balakot-west, other_site: balakot-east}
  - page: transfer-terrain
    title: Korea to Colombia, on terrain alone
    notebook: boun_youngin_transfer
    parameters: {site: inje, other_site: iguana}
    method: false
  - page: transfer-simulated
    title: Two simulated areas
    notebook: boun_youngin_transfer
    parameters: {site: sim-boun, other_site: sim-youngin}
    method: false
