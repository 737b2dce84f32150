- struct: ConvDataGradOp
  node: ConvolutionBwd
  number: 6
  label: conv_data_grad
  doc: |
    ConvDataGradOp gives the gradient of [ConvOp] with respect to its image. DX must be given its dims.
  fields:
    - {name: DY, in: dy}
    - {name: W, in: w}
    - {name: DX, out: dx}
    - {embed: ConvParams}
  example: 'DY: in(2, 3, 7, 3), W: in(3, 4, 1, 1), DX: ops.WithDims(2, 4, 6, 6), ConvParams: ops.ConvParams{PrePadding: []int{1, 0}, Stride: []int{1, 2}, Mode: ops.Convolution}'

- struct: ConvFilterGradOp
  node: ConvolutionWrw
  number: 7
  label: conv_filter_grad
  doc: |
    ConvFilterGradOp gives the gradient of [ConvOp] with respect to its filters. DW must be given its dims.
  fields:
    - {name: X, in: x}
    - {name: DY, in: dy}
    - {name: DW, out: dw}
    - {embed: ConvParams}
  example: 'X: in(2, 4, 6, 6), DY: in(2, 3, 7, 3), DW: ops.WithDims(3, 4, 1, 1), ConvParams: ops.ConvParams{PrePadding: []int{1, 0}, Stride: []int{1, 2}, Mode: ops.Convolution}'
