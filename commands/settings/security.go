package settings

import (
	"math"
	"slices"

	"github.com/cairndb/cairn/compat/conf"
)

// ACL is the settings about users, other than requirepass.
type ACL struct {
	File        string
	Users       []conf.Directive // unchecked: only the server knows the commands that rules name
	Included    []string         // only during a Rewrite: the users that included files define
	AllChannels bool
	LogMaxLen   int64
}

var _ = add("Users",
	Setting{
		Name: "user", Change: FileOnly, Secret: true,
		value: accessor{
			addDirective: func(v *Values, d conf.Directive) {
				// CONFIG REWRITE cannot edit an included file, so it overrides that file's users.
				v.ACL.Users = append(slices.DeleteFunc(v.ACL.Users, func(old conf.Directive) bool {
					return old.Included && !d.Included && len(old.Args) > 0 && len(d.Args) > 0 && old.Args[0] == d.Args[0]
				}), d)
			},
			lines: func(v *Values) (lines [][]string) {
				for _, d := range v.ACL.Users {
					lines = append(lines, d.Args)
				}
				return lines
			},
		},
		Doc: "A [user's name and rules](security.md#users), one user on each line. It cannot be used together with `aclfile`.",
	},
	Setting{
		Name: "aclfile", Change: AtStart, repeatable: true,
		value: text(func(v *Values) *string { return &v.ACL.File }),
		Doc:   "A [file of users](security.md#keeping-users), which the start and ACL LOAD read and ACL SAVE writes. Empty means none.",
	},
	Setting{
		Name: "acl-pubsub-default", Default: "resetchannels",
		value: choice(func(v *Values) *bool { return &v.ACL.AllChannels }, []option[bool]{{"allchannels", true}, {"resetchannels", false}}),
		Doc:   "Whether a new user or selector may use every channel (`allchannels`) or none (`resetchannels`).",
	},
	Setting{
		Name: "acllog-max-len", Default: "128",
		value: integer(0, math.MaxInt64, func(v *Values) *int64 { return &v.ACL.LogMaxLen }),
		Doc:   "How many entries ACL LOG keeps.",
	},
)
