# Makes models/dci.safetensors: the paper's network and losses, on a schedule that takes a GPU a few
# minutes.
architecture: dci
settings: {crop_width: 128}
steps: 10000
batch: 8
crop: [128, 128]
average: 0.998
optimizer: {name: muon, rate: 1e-3, weight_decay: 0.1, clip_norm: 1.0, warmup_steps: 100, hold: 0.1}
cameras: {paper: 1}
augmentation: {upside_down: 0.2, rescale: 0.3, recolour: 0.3, varied_paper: 0.6}
losses: {frequency: 1, total_variation: 0.1}
validate_every: 2500
