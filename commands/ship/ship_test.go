package ship_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/cairndb/cairn/commands/cairntest"
	"github.com/cairndb/cairn/commands/ship"
	"github.com/cairndb/cairn/compat/resptest"
	"github.com/cairndb/cairn/kv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shipped returns a server with a value of size random bytes, and all that Write sends of it.
func shipped(t testing.TB, size int) (*cairntest.Server, []byte) {
	t.Helper()
	server, value := cairntest.New(t, cairntest.Options{}), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	for _, args := range [][]string{{"SELECT", "3"}, {"SET", "key", string(value)}} {
		_, err := server.Do(args...)
		must(t, err)
	}
	shipment, err := server.Store().Ship(t.Context())
	must(t, err)
	defer shipment.Close()
	var wire bytes.Buffer
	must(t, ship.Write(&wire, shipment))
	return server, wire.Bytes()
}

func read(t testing.TB, server *cairntest.Server, r io.Reader) error {
	t.Helper()
	stage, err := server.Store().Folder().NewStage()
	must(t, err)
	defer func() { must(t, stage.Discard()) }()
	origin, err := ship.Read(r, stage)
	if err != nil {
		return err
	}
	store, err := stage.Open(kv.Options{})
	if err != nil {
		return err
	}
	defer store.Abandon()
	if keys, _ := store.Size(3); keys != 1 || origin != server.Store().ResumePoint() {
		t.Errorf("got %d keys at %+v", keys, origin)
	}
	return store.Check()
}

func TestAShipmentBecomesAStore(t *testing.T) {
	server, wire := shipped(t, 700<<10)
	in := bytes.NewBuffer(append(wire, "next"...))
	if must(t, read(t, server, in)); in.String() != "next" {
		t.Errorf("%d bytes are left", in.Len())
	}
}

func TestACutOrChangedShipmentIsRefused(t *testing.T) {
	server, wire := shipped(t, 10)
	for at := 0; at < len(wire); at += 1 + len(wire)/200 {
		changed := bytes.Clone(wire)
		changed[at] ^= 1
		if read(t, server, bytes.NewReader(wire[:at])) == nil || read(t, server, bytes.NewReader(changed)) == nil {
			t.Fatalf("harm at byte %d went unnoticed", at)
		}
	}
}

func TestSHIPRefusesWhatIsNotARequest(t *testing.T) {
	server := cairntest.New(t, cairntest.Options{})
	release := []string{"SHIP", ship.Protocol, `{"Method":"release"}`}
	refused := func(args ...string) {
		t.Helper()
		if reply, err := server.Do(args...); err != nil || reply.Kind != resptest.Error {
			t.Errorf("%q: %v, %v", args, reply, err)
		}
	}
	refused("SHIP", "cairn-0", release[2])
	refused("SHIP", ship.Protocol, "{")
	refused("SHIP", ship.Protocol, `{"Method":"keep","Position":{"Offset":-1}}`)
	refused("EVAL", fmt.Sprintf("return redis.call('%s', '%s', '%s')", release[0], release[1], release[2]), "0")
	_, err := server.Do("MULTI")
	must(t, err)
	refused(release...)
}

func FuzzRead(f *testing.F) {
	server, wire := shipped(f, 10)
	f.Add(wire)
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := read(t, server, bytes.NewReader(data)); err != nil && bytes.HasPrefix(data, wire) {
			t.Error(err)
		}
	})
}

func FuzzServe(f *testing.F) {
	server, _ := shipped(f, 10)
	f.Add(`{"Method":"files","Files":[{"Name":"000005.sst","Size":-1}]}`)
	f.Add(`{"Method":"journal","Position":{"ID":"x","Offset":3}}`)
	source := ship.NewLocal(f.Context(), server.Store())
	f.Cleanup(func() { must(f, source.Close()) })
	_, err := source.Tables()
	must(f, err)
	f.Fuzz(func(t *testing.T, text string) {
		var answer bytes.Buffer
		if request, err := ship.ParseRequest([]byte(text)); err == nil && (source.Serve(&answer, request) != nil || answer.Len() == 0) {
			t.Errorf("%s got no answer", text)
		}
	})
}
