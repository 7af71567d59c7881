format: 1
settings:
- task: synthetic
  method: mt
  parameters:
    estimator: null
    alpha: 0.01454908228238724
    beta: null
    n_iter: 5
    initial_step: pretraining
    omega_learner: 0.4539054343327301
    omega_master: 0.6458281175762302
    weighting: pooled
    learner_weights: all
    warm_start: true
    pairs: group
    n_copies: 16
    n_random_rows: 102
    master_loss: mae
    learner_loss: mse
    use_probabilities: true
    feedback: 0.0
    solver: auto
    time_limit: 60.0
    keep: best
    scaling: standard
    hidden:
    - 128
    - 128
    activation: relu
    learning_rate: 0.01612966377859237
    weight_decay: 0.002034684270360756
    batch_size: 64
    max_epochs: 55
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
- task: synthetic
  method: sbr
  parameters:
    penalty: null
    dual_rate: 0.3043201281871067
    per_constraint: false
    n_copies: 9
    n_random_rows: 0
    pairs: all
    violation_weight: 1.3649823873628586
    hidden:
    - 128
    - 128
    activation: relu
    learning_rate: 0.0024896144596955184
    weight_decay: 0.0
    batch_size: 128
    max_epochs: 1000
    patience: 81
    validation_fraction: 0.2
