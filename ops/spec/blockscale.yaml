- struct: DequantizeOp
  node: BlockScaleDequantize
  number: 13
  label: dequantize
  doc: |
    DequantizeOp multiplies each block of X by its scale. BlockSize gives the extent of a block along the last axes.
  fields:
    - {name: X, in: x}
    - {name: Scale, in: scale}
    - {name: "Y", out: "y"}
    - {name: BlockSize, attr: block_size, type: "[]int32"}
    - {name: Negative, attr: is_negative_scale, type: bool, optional: true, note: "multiply by 2^-Scale instead"}
  example: 'X: in(2, 8).As(tensor.I8), Scale: in(2, 2), BlockSize: []int32{4}'

- struct: QuantizeOp
  node: BlockScaleQuantize
  number: 14
  label: quantize
  doc: |
    QuantizeOp cuts an axis of X into blocks. A block's Scale is its largest magnitude over the largest value of Y's type,
    rounded up, and Y is X / Scale.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Scale, out: scale}
    - {name: BlockSize, attr: block_size, type: int32}
    - {name: Axis, attr: axis, type: "*int", optional: true, note: the last by default}
    - {name: Transpose, attr: transpose, type: bool, optional: true, note: results without strides get Axis as their fastest}
  example: 'X: in(2, 8), Y: (&ops.Tensor{}).As(tensor.I8), BlockSize: 4, Axis: new(1)'
