# Table 2 of the DCI-Net paper.
recipe: dci-paper
variants:
  full: []
  no-dim: [settings.cvi=false, settings.csi=false]
  no-cvi: [settings.cvi=false]
  no-csi: [settings.csi=false]
  no-lrdc: [settings.lrdc=false]
  no-ecim: [settings.ecim=false]
  l1-loss: [losses.frequency=0, losses.l1=1]
  l2-loss: [losses.frequency=0, losses.l2=1]
  ssim-loss: [losses.frequency=0, losses.spatial=1]
  kernel-3: [settings.kernel=3]
  kernel-5: [settings.kernel=5]
