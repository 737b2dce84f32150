package plan

// This file numbers the fields of each table in plan.fbs. They are written in this order.

// The fields of File.
const (
	fileVersion = iota
	filePlans
	fileGraph
	fileConstants
	fileGraphs
	fileEarlierMeanings
)

// The fields of Plan.
const (
	planArch = iota
	planName
	planTensors
	planWorkspaceBytes
	planLaunches
	planCode
	planConstants
	planMoreCode
	planWeights
	planGraph
	planTF32
	planAtomics
	planFlushesHalves
	planRoundsHalves
	planIndexChecks
	planTaps
	planFixedInputs
	planDims
	planSteps
	planFormulas
	planRoundsStates
	planShortensSums
)

// The fields of Dim.
const (
	dimName = iota
	dimMin
	dimMax
	dimMultiple
)

// The fields of Step.
const (
	stepOp = iota
	stepA
	stepB
)

// The fields of Tensor.
const (
	tensorUID = iota
	tensorName
	tensorType
	tensorDims
	tensorStrides
	tensorAlignment
	tensorOutput
	tensorByValue
	tensorDefault
	tensorRagged
	tensorRaggedMultiplier
	tensorOverwrites
	tensorRaggedLengths
	tensorConfined
	tensorReplaces
	tensorPartial
)

// The fields of Launch.
const (
	launchKernel = iota
	launchBlocks
	launchThreads
	launchSharedBytes
	launchArgs
	launchBytesMoved
	launchFLOPs
	launchModule
	launchCopy
	launchDependent
)

// The fields of Arg.
const (
	argTensor = iota
	argOffset
	argDims
	argStrides
	argBox
	argRows
	argLower
	argUpper
	argSteps
)

// The fields of Tap.
const (
	tapUID = iota
	tapType
	tapDims
	tapStrides
	tapLaunch
	tapTensor
	tapOffset
	tapExclusive
)

// The fields of IndexCheck.
const (
	checkNode = iota
	checkLength
	checkOffset
	checkIsStart
)

// The fields of Weight.
const (
	weightUID = iota
	weightOffset
)

// The fields of Constants.
const (
	constantsData = iota
	constantsSize
	constantsCRC
)

// blockData is the one field of Block.
const blockData = 0
