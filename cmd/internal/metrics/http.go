// Package metrics is the server's HTTP side: Prometheus metrics and a health
// check on one address, and Go's profiles on another. Neither asks for a
// password, so neither shows a key, a value or a setting that could be secret.
package metrics

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cairndb/cairn/commands"
)

const (
	// requestTimeout bounds the wait for a request, and for the next on a connection.
	requestTimeout = time.Minute
	maxHeaderBytes = 16 << 10
	// maxScrapes bounds the memory that scrapes take at once.
	maxScrapes = 8
)

// Endpoints are the HTTP servers. They answer from the start, before there is an engine to report on.
type Endpoints struct {
	servers []*http.Server

	mu     sync.RWMutex // held for reading while the engine is in use
	engine *commands.Server
}

// AddressError is a failure to listen on the address of a setting.
type AddressError struct {
	Setting string
	Err     error
}

func (e *AddressError) Error() string {
	return fmt.Sprintf("cannot listen on %s: %v; give it a free address such as 127.0.0.1:9121", e.Setting, e.Err)
}

func (e *AddressError) Unwrap() error { return e.Err }

// Listen serves on the addresses that are not empty.
func Listen(metricsAddr, pprofAddr string) (*Endpoints, error) {
	e := new(Endpoints)
	if err := errors.Join(e.serve("metrics-addr", metricsAddr, e.metricsHandler), e.serve("pprof-addr", pprofAddr, profilesHandler)); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Endpoints) serve(setting, address string, handler func() http.Handler) error {
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return &AddressError{setting, err}
	}
	server := &http.Server{Handler: handler(), ReadHeaderTimeout: requestTimeout, IdleTimeout: 2 * requestTimeout, MaxHeaderBytes: maxHeaderBytes}
	e.servers = append(e.servers, server)
	go func() { _ = server.Serve(listener) }() // It returns when it is closed.
	return nil
}

// Watch reports on an engine that is ready for clients. After Watch(nil) the one before is no longer in use.
func (e *Endpoints) Watch(engine *commands.Server) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.engine = engine
}

// Close stops serving.
func (e *Endpoints) Close() {
	e.Watch(nil)
	for _, server := range e.servers {
		_ = server.Close() // It fails only if the listener is closed already.
	}
}

func (e *Endpoints) metricsHandler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{e}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if problem := e.problem(); problem != "" {
			http.Error(w, problem, http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(w, "ok") // The client may have left.
		}
	})
	return mux
}

// problem says why clients cannot use the data now, if they cannot.
func (e *Endpoints) problem() string {
	e.mu.RLock()
	defer e.mu.RUnlock()
	switch {
	case e.engine == nil:
		return "starting or stopping"
	case e.engine.Loading():
		return "loading"
	}
	return ""
}

// profilesHandler leaves out pprof.Cmdline, since the command line may hold a password.
func profilesHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	mux.Handle("/debug/pprof/mutex", sampledOnRequest("mutex", func(rate int) { runtime.SetMutexProfileFraction(rate) }))
	mux.Handle("/debug/pprof/block", sampledOnRequest("block", runtime.SetBlockProfileRate))
	return mux
}

// sampledOnRequest serves a profile that the runtime records only when told to. That slows every wait,
// so it is on just while a request lasts: ?seconds=N.
func sampledOnRequest(profile string, setRate func(int)) http.Handler {
	var mu sync.Mutex
	requests := 0
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		requests += change
		setRate(min(requests, 1))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count(1)
		defer count(-1)
		pprof.Handler(profile).ServeHTTP(w, r)
	})
}
