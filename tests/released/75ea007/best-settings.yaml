format: 1
settings:
- task: synthetic
  method: trees
  parameters:
    learning_rate: 0.1
    max_iter: 500
    max_leaf_nodes: 15
    min_samples_leaf: 10
    l2_regularization: 1.0
    validation_fraction: 0.2
    patience: 20
- task: synthetic
  method: mt
  parameters:
    estimator: null
    alpha: 0.03
    beta: null
    n_iter: 12
    initial_step: pretraining
    omega_learner: 1.0
    omega_master: 1.0
    weighting: pooled
    learner_weights: all
    warm_start: true
    pairs: group
    n_copies: 15
    n_random_rows: 0
    master_loss: mse
    learner_loss: mse
    use_probabilities: true
    feedback: 0.0
    solver: auto
    time_limit: 60.0
    keep: last
    scaling: standard
    hidden:
    - 64
    - 64
    activation: relu
    learning_rate: 0.005
    weight_decay: 0.1
    batch_size: 64
    max_epochs: 5
    patience: 10
    min_delta: 0.0001
    min_delta_units: standardised
    inputs: robust
    validation_fraction: 0.2
    cosine_decay: true
