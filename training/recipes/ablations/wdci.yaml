# Table III of the WDCI-Net paper.
recipe: wdci-paper
variants:
  full: []
  no-dtem: [settings.dtem=false]
  no-hf-cim: [settings.hf_cim=false]
  no-spatial-loss: [losses.spatial=0]
  no-frequency-loss: [losses.frequency=0]
  no-low-frequency-loss: [losses.low_frequency=0]
  no-low-spatial-loss: [losses.low_spatial=0]
  no-perceptual-loss: [losses.low_perceptual=0]
  no-iam: [settings.iam=false]
  no-image-fusion: [settings.image_fusion=false]
