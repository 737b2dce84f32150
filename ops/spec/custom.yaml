- struct: CustomOp
  node: CustomOp
  number: 16
  doc: |
    CustomOp is an operation whose meaning a program gives with [Register].
  fields:
    - {name: ID, attr: custom_op_id, type: string}
    - {name: Inputs, in: input, type: "[]*Tensor"}
    - {name: Outputs, out: output, type: "[]*Tensor"}
    - {name: Data, attr: data, type: "[]byte", optional: true}
