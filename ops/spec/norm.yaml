- enum: NormPhase
  schema: NormFwdPhase
  doc: |
    NormPhase says whether a norm is meant for inference or training. It is kept for other readers of
    the file: here a statistic is written whenever it has a tensor.
  values:
    - {text: NOT_SET}
    - {name: Inference, text: INFERENCE}
    - {name: Training, text: TRAINING}
