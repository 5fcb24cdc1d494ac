# For `wdci tune`, which adds the measured camera and the model to start from.
architecture: wdci-live
settings: {grain: 0.07}  # tuning makes a model smoother on plain obstacles, which matchers then miss
# The rest of the meter knows how real scenes are lit, which rendered ones would make it forget.
freeze: memory meter.describe meter.context meter.shade meter.field
steps: 1200
batch: 8
meter_batch: 3
crop: [64, 256]
average: 0.99
optimizer: {name: muon, rate: 8e-4, weight_decay: 0.01, clip_norm: 1.0, warmup_steps: 20, hold: 0.1}
cameras: {measured: 0.85, robot: 0.08, daylight: 0.07}
rendered: {clips: 240, share: 0.5}
augmentation:
  rescale: 0.4
  recolour: 0.3
  reconverge: 0.5
  blank: 0.005
  uneven_sensor: 0.3
  hazards: 0.4
  mismatch: 0.03
  single_view: 0.03
losses:
  {tone: 0.5, strength: 0.04, black: 0.05, detail: 2.0, structure: 0.3, shading: 0.6, plain: 0.3,
   matching: 0.05, subpixel: 0.025, trust: 0.04, certainty: 0.06}
validation_share: 0
validate_every: 100000
