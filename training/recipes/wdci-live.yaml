# Trains models/wdci-live.safetensors from scratch. docs/models.md lists the photographs.
format_version: 3
architecture: wdci-live
steps: 40000
batch: 16
meter_batch: 32
crop: [256, 512]
frames: 8
average: 0.999
normalise_until: 0.85
optimizer: {name: muon, rate: 2e-3, weight_decay: 0.05, clip_norm: 1.0, warmup_steps: 200, hold: 0.25}
cameras: {paper: 0.12, sensor: 0.34, street: 0.04, daylight: 0.12, robot: 0.38}
rendered: {clips: 600, share: 0.76, size: [352, 640]}
augmentation:
  upside_down: 0.03
  rescale: 0.4
  recolour: 0.5
  harsh: 0.3
  reconverge: 0.35
  mono: 0.45
  greyed: 0.06
  resampled: 0.22
  blank: 0.003
  uneven_paper: 0.03
  varied_paper: 0.6
  layers: 0.62
  hazards: 0.6
  mismatch: 0.03
  single_view: 0.04
  starved: 0.18
  amplified: 0.14
  crisp: 0.6
  no_past: 0.625
  movers: 0.6
  relit: 0.2
losses:
  {tone: 0.5, strength: 0.04, black: 0.05, memory: 0.3, detail: 4.0, structure: 0.3, shading: 0.25,
   plain: 0.15, matching: 0.04, subpixel: 0.04, trust: 0.03, certainty: 0.08}
validation_share: 0.03
validate_every: 5000
