package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/cairndb/cairn/compat/words"
)

// cause is why a rule is refused, in Redis's words.
type cause string

func (c cause) Error() string { return string(c) }

const (
	errSyntax        = cause("Syntax error")
	errUnknownName   = cause("Unknown command or category name in ACL")
	errSubcommandArg = cause("Allowing first-arg of a subcommand is not supported")
	errNoPassword    = cause("The password you are trying to remove from the user does not exist")
	errBadHash       = cause("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")
	errUnmatched     = cause("Unmatched parenthesis in acl selector")
	errAfterAllKeys  = cause("Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any effect. " +
		"Try 'resetkeys' to start with an empty list of patterns")
	errAfterAllChannels = cause("Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any effect. " +
		"Try 'resetchannels' to start with an empty list of channels")
)

type givenRule struct {
	text  string
	index int // of its first word
}

// RuleError is a rule that cannot be applied. Its text is that of ACL SETUSER, but shows no password.
type RuleError struct {
	givenRule
	cause error
}

func (e *RuleError) Error() string {
	if errors.Is(e.cause, errUnmatched) {
		return e.cause.Error() + " starting at '" + withoutPasswords(e.text) + "'."
	}
	return "Error in ACL SETUSER modifier '" + withoutPasswords(e.text) + "': " + e.cause.Error()
}

// withoutPasswords cuts a rule, which may be a whole selector, at its first password or hash.
func withoutPasswords(rule string) string {
	for i := range len(rule) {
		if strings.IndexByte("><#!", rule[i]) >= 0 && (i == 0 || strings.IndexByte("( \t\"'", rule[i-1]) >= 0) {
			return rule[:i+1] + "(redacted)"
		}
	}
	return rule
}

type digest = [sha256.Size]byte

// Rules are all that is known of a user.
type Rules struct {
	unrestricted bool
	removed      bool // the user has been deleted

	enabled, noPass, skipSanitize bool
	passwords                     []digest
	selectors                     []Selector // the first is that of the rules outside parentheses
}

// Parser applies rules.
type Parser struct {
	Catalog *Catalog
	// AllChannels is acl-pubsub-default: whether a new user or selector may use every channel.
	AllChannels bool
}

func (p Parser) blank() Rules { return Rules{selectors: []Selector{newSelector(p)}} }

// Apply returns what the words make of old, which is nil for a new user. Its error is a *RuleError.
func (p Parser) Apply(old *Rules, words ...string) (*Rules, error) {
	r := p.blank()
	if old != nil {
		r = *old
		r.passwords, r.selectors = slices.Clone(r.passwords), slices.Clone(r.selectors)
		r.selectors[0] = r.selectors[0].clone() // No rule changes another.
	}
	rules, err := joinSelectors(words)
	if err != nil {
		return nil, err
	}
	for _, rule := range rules {
		if err := r.apply(p, rule.text); err != nil {
			return nil, &RuleError{rule, err}
		}
	}
	root := &r.selectors[0]
	r.unrestricted = root.allKeys && root.allChannels && !slices.Contains(root.allowed, false)
	return &r, nil
}

// joinSelectors makes one rule of the words from an opening parenthesis to a closing one.
func joinSelectors(words []string) (rules []givenRule, _ error) {
	for first := 0; first < len(words); {
		length := 1
		if strings.HasPrefix(words[first], "(") {
			length += slices.IndexFunc(words[first:], func(word string) bool { return strings.HasSuffix(word, ")") })
		}
		if length == 0 {
			return nil, &RuleError{givenRule{words[first], first}, errUnmatched}
		}
		rules = append(rules, givenRule{strings.Join(words[first:first+length], " "), first})
		first += length
	}
	return rules, nil
}

func (r *Rules) apply(p Parser, rule string) error {
	switch word := lower(rule); {
	case word == "":
	case word == "on", word == "off":
		r.enabled = word == "on"
	case word == "sanitize-payload", word == "skip-sanitize-payload":
		r.skipSanitize = word != "sanitize-payload"
	case word == "nopass", word == "resetpass":
		r.noPass, r.passwords = word == "nopass", nil
	case word == "clearselectors":
		r.selectors = r.selectors[:1]
	case word == "reset":
		*r = p.blank()
	case word[0] == '>', word[0] == '<':
		return r.changePassword(word[0] == '>', sha256.Sum256([]byte(rule[1:])))
	case word[0] == '#', word[0] == '!':
		hash, err := hex.DecodeString(rule[1:])
		if err != nil || len(hash) != sha256.Size || word != rule {
			return errBadHash
		}
		return r.changePassword(word[0] == '#', digest(hash))
	case word[0] == '(':
		return r.addSelector(p, rule[1:len(rule)-1])
	default:
		return r.selectors[0].apply(p.Catalog, rule)
	}
	return nil
}

func (r *Rules) changePassword(add bool, hash digest) error {
	switch at := slices.Index(r.passwords, hash); {
	case add && at < 0:
		r.noPass, r.passwords = false, append(r.passwords, hash)
	case !add && at < 0:
		return errNoPassword
	case !add:
		r.passwords = slices.Delete(r.passwords, at, at+1)
	}
	return nil
}

func (r *Rules) addSelector(p Parser, text string) error {
	rules, err := words.Split(nil, []byte(text))
	if err != nil {
		return errSyntax
	}
	s := newSelector(p)
	for _, rule := range rules {
		if err := s.apply(p.Catalog, string(rule)); err != nil {
			return err
		}
	}
	r.selectors = append(r.selectors, s)
	return nil
}

// Enabled reports whether the user may log in.
func (r *Rules) Enabled() bool { return r.enabled }

// NoPass reports whether any password will do.
func (r *Rules) NoPass() bool { return r.noPass }

// Removed reports whether the user has been deleted. It then may do nothing.
func (r *Rules) Removed() bool { return r.removed }

// Accepts reports whether the user may log in with this password.
func (r *Rules) Accepts(password []byte) bool {
	given := sha256.Sum256(password)
	matches := func(hash digest) bool { return subtle.ConstantTimeCompare(given[:], hash[:]) == 1 }
	return r.enabled && (r.noPass || slices.ContainsFunc(r.passwords, matches))
}

// Flags returns the rules that are about neither passwords nor permissions.
func (r *Rules) Flags() []string {
	flags := []string{"off"}
	if r.enabled {
		flags[0] = "on"
	}
	if r.noPass {
		flags = append(flags, "nopass")
	}
	if r.skipSanitize {
		return append(flags, "skip-sanitize-payload")
	}
	return append(flags, "sanitize-payload")
}

// PasswordHashes returns each password's SHA-256, in hexadecimal.
func (r *Rules) PasswordHashes() (hashes []string) {
	for _, hash := range r.passwords {
		hashes = append(hashes, hex.EncodeToString(hash[:]))
	}
	return hashes
}

// Selectors returns the user's own permissions, and then those in parentheses. The caller must not change them.
func (r *Rules) Selectors() []Selector { return r.selectors }

var quotable = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Words returns rules that make a new user into this one. No word holds a blank.
func (r *Rules) Words() []string {
	all := r.Flags()
	for _, hash := range r.PasswordHashes() {
		all = append(all, "#"+hash)
	}
	all = append(all, r.selectors[0].words()...)
	for _, s := range r.selectors[1:] {
		inner := s.words()
		for i, word := range inner {
			// Left bare, these would open a quotation or end the selector.
			if strings.ContainsAny(word, `"'`) || strings.HasSuffix(word, ")") {
				inner[i] = `"` + quotable.Replace(word) + `"`
			}
		}
		inner[0] = "(" + inner[0]
		inner[len(inner)-1] += ")"
		all = append(all, inner...)
	}
	return all
}
