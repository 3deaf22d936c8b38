package commands

import (
	"fmt"
	"slices"
	"strings"
)

const errPrefixOverlap = "ERR Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap."

// trackReads enters the keys of a command that is about to read them. They are locked.
func (s *Session) trackReads(c *command, args Args) {
	mode := &s.tracking
	if c.Flags&ReadOnly == 0 || mode.broadcast || mode.optIn && !s.cachingSaid || mode.optOut && s.cachingSaid {
		return
	}
	for _, at := range s.keyPositions {
		s.tx.Key(args[at]) // If it has lapsed, that must not use up the new entry.
		s.server.tracking.read(s, args[at])
	}
}

func (s *Session) stopTracking() {
	if s.tracking.on {
		s.server.tracking.disable(s)
		s.tracking, s.cachingSaid = trackingMode{}, false
	}
}

func clientTracking(s *Session, args Args, out *Reply) (err error) {
	mode, target := trackingMode{on: true}, s
	var prefixes []string
	for i := 3; i < len(args); i++ {
		switch {
		case args.Is(i, "redirect") && i+1 < len(args):
			if i++; mode.redirect != 0 {
				return Error("ERR A client can only redirect to a single other client")
			}
			if mode.redirect, err = args.Int(i); err != nil {
				return err
			}
			if target = s.server.findSession(mode.redirect); target == nil {
				return Error("ERR The client ID you want redirect to does not exist")
			}
		case args.Is(i, "prefix") && i+1 < len(args):
			i++
			prefixes = append(prefixes, string(args[i]))
		case args.Is(i, "bcast"):
			mode.broadcast = true
		case args.Is(i, "optin"):
			mode.optIn = true
		case args.Is(i, "optout"):
			mode.optOut = true
		case args.Is(i, "noloop"):
			mode.noLoop = true
		default:
			return errSyntax
		}
	}
	switch {
	case args.Is(2, "off"):
		s.stopTracking()
	case !args.Is(2, "on"):
		return errSyntax
	default:
		if err := s.checkTracking(mode, prefixes); err != nil {
			return err
		}
		if mode.broadcast && prefixes == nil {
			prefixes = []string{""}
		}
		s.server.tracking.enable(s, target, mode, prefixes)
		s.tracking = mode
	}
	out.OK()
	return nil
}

func (s *Session) checkTracking(mode trackingMode, prefixes []string) error {
	const beforeDisabling = " before disabling tracking for this client, and then re-enabling it with a different mode."
	switch old := s.tracking; {
	case !mode.broadcast && prefixes != nil:
		return Error("ERR PREFIX option requires BCAST mode to be enabled")
	case old.on && old.broadcast != mode.broadcast:
		return Error("ERR You can't switch BCAST mode on/off" + beforeDisabling)
	case mode.broadcast && (mode.optIn || mode.optOut):
		return Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case mode.optIn && mode.optOut:
		return Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case mode.optIn && old.optOut || mode.optOut && old.optIn:
		return Error("ERR You can't switch OPTIN/OPTOUT mode" + beforeDisabling)
	}
	existing := s.server.tracking.describe(s).prefixes
	for _, prefix := range prefixes {
		if other, found := overlap(existing, prefix); found {
			return Error(fmt.Sprintf(errPrefixOverlap, prefix, "an existing", other))
		}
	}
	sorted := slices.Sorted(slices.Values(prefixes))
	for i := 1; i < len(sorted); i++ {
		if first, second := sorted[i-1], sorted[i]; strings.HasPrefix(second, first) {
			if slices.Index(prefixes, second) < slices.Index(prefixes, first) {
				first, second = second, first
			}
			return Error(fmt.Sprintf(errPrefixOverlap, first, "another provided", second))
		}
	}
	return nil
}

func clientCaching(s *Session, args Args, out *Reply) error {
	switch yes, no := args.Is(2, "yes"), args.Is(2, "no"); {
	case !s.tracking.on:
		return Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case yes && !s.tracking.optIn:
		return Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case no && !s.tracking.optOut:
		return Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	case !yes && !no:
		return errSyntax
	}
	s.cachingSaid = true
	out.OK()
	return nil
}

// spendCaching ends CLIENT CACHING's effect after the next command or transaction.
func (s *Session) spendCaching(c *command) {
	if !s.multi.open && (c == nil || !strings.HasPrefix(c.fullName, "client|")) {
		s.cachingSaid = false
	}
}

// shownRedirect is -1 when tracking is off.
func (m trackingMode) shownRedirect() int64 {
	if !m.on {
		return -1
	}
	return m.redirect
}

func clientGetRedir(s *Session, _ Args, out *Reply) error {
	out.Int(s.tracking.shownRedirect())
	return nil
}

// labelled is a word that is shown on a condition.
type labelled struct {
	label string
	shown bool
}

func shownLabels(all []labelled) (labels []string) {
	for _, l := range all {
		if l.shown {
			labels = append(labels, l.label)
		}
	}
	return labels
}

func clientTrackingInfo(s *Session, _ Args, out *Reply) error {
	t := s.server.tracking.describe(s)
	flags := shownLabels([]labelled{
		{"on", t.on}, {"off", !t.on}, {"bcast", t.broadcast},
		{"optin", t.optIn}, {"caching-yes", t.optIn && s.cachingSaid},
		{"optout", t.optOut}, {"caching-no", t.optOut && s.cachingSaid},
		{"noloop", t.noLoop}, {"broken_redirect", t.brokenRedirect},
	})
	out.Map(3)
	out.BulkString("flags")
	out.Set(len(flags))
	for _, flag := range flags {
		out.BulkString(flag)
	}
	writeIntField(out, "redirect", t.shownRedirect())
	out.BulkString("prefixes")
	writeTexts(out, t.prefixes)
	return nil
}
