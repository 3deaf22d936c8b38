package rdb

// The bytes that start a record other than a key's value.
const (
	opKeyMeta       = 243 // in Valkey, a slot import
	opSlotInfo      = 244
	opFunction      = 245
	opFunctionDraft = 246
	opModuleAux     = 247
	opIdle          = 248
	opFrequency     = 249
	opAux           = 250
	opResizeDB      = 251
	opExpireMs      = 252
	opExpireSeconds = 253
	opSelectDB      = 254
	opEnd           = 255
)

// The bytes that start a value. A draft is a form that only release candidates wrote.
const (
	encString                  = 0
	encList                    = 1
	encSet                     = 2
	encZSetText                = 3
	encHash                    = 4
	encZSet                    = 5
	encModuleDraft             = 6
	encModule                  = 7
	encHashZipmap              = 9
	encListZiplist             = 10
	encIntset                  = 11
	encZSetZiplist             = 12
	encHashZiplist             = 13
	encQuicklistOfZiplists     = 14
	encStream50                = 15
	encHashListpack            = 16
	encZSetListpack            = 17
	encQuicklist               = 18
	encStream70                = 19
	encSetListpack             = 20
	encStream72                = 21
	encHashExpiryDraft         = 22 // in Valkey, its own form of a hash with expiries
	encHashExpiryListpackDraft = 23
	encHashExpiry              = 24
	encHashExpiryListpack      = 25
	encStream86                = 26
	encStream88                = 27
	encArray                   = 28
)

// values describes each encoding. Those that are unknown have no Type.
var values = [256]Value{
	encString:                  {Type: String},
	encList:                    {Type: List},
	encSet:                     {Type: Set},
	encZSetText:                {Type: ZSet},
	encHash:                    {Type: Hash},
	encZSet:                    {Type: ZSet},
	encModule:                  {Type: Module},
	encHashZipmap:              {Type: Hash, Verbatim: true},
	encListZiplist:             {Type: List},
	encIntset:                  {Type: Set},
	encZSetZiplist:             {Type: ZSet},
	encHashZiplist:             {Type: Hash, Verbatim: true},
	encQuicklistOfZiplists:     {Type: List},
	encStream50:                {Type: Stream},
	encHashListpack:            {Type: Hash, Verbatim: true},
	encZSetListpack:            {Type: ZSet},
	encQuicklist:               {Type: List},
	encStream70:                {Type: Stream},
	encSetListpack:             {Type: Set, Verbatim: true},
	encStream72:                {Type: Stream},
	encHashExpiryDraft:         {Type: Hash},
	encHashExpiryListpackDraft: {Type: Hash, Verbatim: true},
	encHashExpiry:              {Type: Hash},
	encHashExpiryListpack:      {Type: Hash, Verbatim: true},
	encStream86:                {Type: Stream},
	encStream88:                {Type: Stream},
	encArray:                   {Type: Array},
}

// The first byte of a length beyond 14 bits, or of a string that is not just a length and its bytes.
const (
	length32    = 0x80
	length64    = 0x81
	stringInt8  = 0xC0
	stringInt16 = 0xC1
	stringInt32 = 0xC2
	stringLZF   = 0xC3
)

// The flags of an entry in a stream's node.
const (
	entryDeleted   = 1
	entrySameNames = 2
)

const (
	headerSize   = len("REDIS0011")
	footerSize   = 2 + 8 // of a payload
	streamIDSize = 16
	// Redis loads a later expiry of a field than its commands can set.
	maxFieldExpiryMs, maxSettableExpiryMs = 1<<48 - 1, 1<<46 - 1
)
