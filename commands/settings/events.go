package settings

import (
	"errors"
	"strings"
)

// Events is the value of notify-keyspace-events: classes of events, and the kinds of channel to publish them on.
type Events uint32

// The bits of Events, in the order of eventLetters.
const (
	GenericEvents Events = 1 << iota
	StringEvents
	ListEvents
	SetEvents
	HashEvents
	ZSetEvents
	ExpiredEvents
	EvictedEvents
	StreamEvents
	moduleEvents
	arrayEvents
	NewKeyEvents
	OverwrittenEvents
	TypeChangedEvents
	KeyspaceChannels
	KeyeventChannels
	KeyMissEvents
	SubkeyspaceChannels
	SubkeyeventChannels
	SubkeyItemChannels
	SubkeyspaceEventChannels

	// SubkeyChannels are those that name a hash's fields.
	SubkeyChannels = SubkeyspaceChannels | SubkeyeventChannels | SubkeyItemChannels | SubkeyspaceEventChannels
	// usualEvents is what the letter A stands for.
	usualEvents = NewKeyEvents - 1
)

const eventLetters = "g$lshzxetdanocKEmSTIV"

func parseEvents(letters string) (events Events, _ error) {
	for _, letter := range []byte(letters) {
		switch bit := strings.IndexByte(eventLetters, letter); {
		case letter == 'A':
			events |= usualEvents
		case bit < 0:
			return 0, errors.New("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.") //nolint:staticcheck,revive // Redis's words.
		default:
			events |= 1 << bit
		}
	}
	return events, nil
}

func formatEvents(events Events) string {
	var letters []byte
	if events&usualEvents == usualEvents {
		// Redis quirk: beside A it does not show n, o and c, though they are in force.
		letters, events = []byte{'A'}, events&^(KeyspaceChannels-1)
	}
	for bit, letter := range []byte(eventLetters) {
		if events&(1<<bit) != 0 {
			letters = append(letters, letter)
		}
	}
	return string(letters)
}

func keyspaceEvents() accessor {
	value := typed(func(v *Values) *Events { return &v.NotifyKeyspaceEvents }, formatEvents, parseEvents)
	value.lines = func(v *Values) [][]string {
		letters := formatEvents(v.NotifyKeyspaceEvents)
		shown, _ := parseEvents(letters)
		return [][]string{{letters + formatEvents(v.NotifyKeyspaceEvents&^shown)}}
	}
	return value
}
