package settings

var _ = add("General", Setting{
	Name: "sanitize-dump-payload", Default: "yes",
	value: choice(func(v *Values) *string { return &v.sanitizePayloads }, []option[string]{{"no", "no"}, {"yes", "yes"}, {"clients", "clients"}}),
	Doc:   "`no` and `clients` are accepted, but check no less: Cairn decodes every RESTORE payload and RDB file in full, and refuses what is malformed.",
})
