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
  cpp: {method: custom_op, takes: [], gives: []}
  descriptor: CUSTOM_OP_DESCRIPTOR_EXT = 29
  attributes:
    input: OPERATION_CUSTOM_OP_INPUTS_EXT = 3000
    output: OPERATION_CUSTOM_OP_OUTPUTS_EXT = 3001
    custom_op_id: OPERATION_CUSTOM_OP_ID_EXT = 3002
    data: OPERATION_CUSTOM_OP_DATA_EXT = 3003
    compute_data_type: CUSTOM_OP_COMP_TYPE_EXT = 3004
