# Adapts the shipped wdci-live to your own daylight pairs.
architecture: wdci-live
start_from: wdci-live
freeze: memory
steps: 2500
batch: 6
meter_batch: 3
crop: [64, 256]
frames: 3
average: 0.995
optimizer: {name: adam, rate: 1e-4, clip_norm: 1.0, warmup_steps: 100}
cameras: {paper: 0.1, sensor: 0.3, street: 0.03, daylight: 0.08, real: 0.14, robot: 0.35}
augmentation:
  rescale: 0.3
  recolour: 0.3
  reconverge: 0.5
  mono: 0.25
  greyed: 0.1
  resampled: 0.2
  blank: 0.005
  varied_paper: 0.6
  layers: 0.1
  hazards: 0.4
  mismatch: 0.04
  single_view: 0.04
  starved: 0.15
  no_past: 0.5
losses:
  {tone: 0.5, strength: 0.04, black: 0.05, detail: 2.0, structure: 0.3, shading: 0.6, plain: 0.3,
   matching: 0.05, subpixel: 0.025, trust: 0.04, certainty: 0.06}
validation_share: 0.1
validate_every: 500
