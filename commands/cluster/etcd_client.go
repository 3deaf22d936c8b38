package cluster

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	grpcstatus "google.golang.org/grpc/status"
)

const (
	// A request that has no answer after firstHedge is sent again, which takes it to another member of etcd.
	// The pause doubles up to lastHedge, and no one try lasts longer than tryTimeout.
	firstHedge = 200 * time.Millisecond
	lastHedge  = 800 * time.Millisecond
	tryTimeout = 4 * time.Second
	retryPause = 50 * time.Millisecond
	// maxRedialPause is short, because a lease has little time left when etcd returns.
	maxRedialPause = 250 * time.Millisecond
	dialTimeout    = 5 * time.Second
	pingPeriod     = 10 * time.Second
)

// etcdStore is one cluster name's keys in etcd.
//
// It logs in by itself. The client would do so for every renewal, which costs etcd a password hash each,
// and would send its lapsed token with the login, which etcd 3.4 refuses for ever.
type etcdStore struct {
	client *clientv3.Client
	conf   Etcd
	prefix string
	token  atomic.Pointer[string]
	// loggingIn is full during a login.
	loggingIn chan struct{}
	// unanswered is a token with which a request hung, as all do that show a new etcd the token of an older one.
	unanswered atomic.Pointer[string]
	// cause is why the last request failed. The client reports only that its time ran out.
	cause atomic.Pointer[string]
}

func dialEtcd(ctx context.Context, conf Etcd, name string) (_ *etcdStore, err error) {
	e := &etcdStore{conf: conf, prefix: "/cairn/" + name + "/", loggingIn: make(chan struct{}, 1)}
	redial := backoff.DefaultConfig
	redial.BaseDelay, redial.MaxDelay = retryPause, maxRedialPause
	e.client, err = clientv3.New(clientv3.Config{
		Endpoints: conf.Endpoints, TLS: conf.TLS, Logger: zap.NewNop(), MaxUnaryRetries: 1,
		DialKeepAliveTime: pingPeriod, DialKeepAliveTimeout: dialTimeout,
		DialOptions: []grpc.DialOption{
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: dialTimeout}),
			grpc.WithChainUnaryInterceptor(e.noteCause), grpc.WithPerRPCCredentials(e),
		},
	})
	if err != nil || conf.User == "" {
		return e, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if _, err = try(ctx, e, func(ctx context.Context) (struct{}, error) { return struct{}{}, e.logIn(ctx, nil) }); err != nil {
		e.close()
	}
	return e, err
}

func (e *etcdStore) close() {
	_ = e.client.Close() // It reports its own cancellation.
}

// isRefusal reports whether etcd would answer the same again.
func isRefusal(err error) bool {
	refusal, ok := errors.AsType[rpctypes.EtcdError](err)
	return ok && refusal.Code() != codes.Unavailable
}

func (e *etcdStore) needsLogin(err error) bool {
	switch rpctypes.Error(err) {
	case rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision, rpctypes.ErrUserEmpty:
		return e.conf.User != ""
	case rpctypes.ErrPermissionDenied: // Without a token, etcd goes by the certificate's name.
		return e.conf.User != "" && e.token.Load() == nil
	}
	return false
}

// logIn replaces a token, unless another request has done so.
func (e *etcdStore) logIn(ctx context.Context, lapsed *string) error {
	select {
	case e.loggingIn <- struct{}{}:
		defer func() { <-e.loggingIn }()
	case <-time.After(lastHedge): // That one may have gone to a member that hangs.
	}
	if e.token.Load() != lapsed {
		return nil
	}
	// It does not wait for a connection, so that logins do not pile up while etcd is away.
	resp, err := pb.NewAuthClient(e.client.ActiveConnection()).Authenticate(ctx, &pb.AuthenticateRequest{Name: e.conf.User, Password: e.conf.Password})
	if errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled) {
		e.token.Store(nil)
		return nil
	} else if err == nil {
		e.token.Store(&resp.Token)
	}
	return err
}

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (e *etcdStore) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	request, _ := credentials.RequestInfoFromContext(ctx)
	if token := e.token.Load(); token != nil && request.Method != pb.Auth_Authenticate_FullMethodName {
		return map[string]string{rpctypes.TokenFieldNameGRPC: *token}, nil
	}
	return nil, nil
}

// RequireTransportSecurity implements credentials.PerRPCCredentials.
func (e *etcdStore) RequireTransportSecurity() bool { return false }

func (e *etcdStore) noteCause(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	err := invoke(ctx, method, req, reply, conn, opts...)
	if err == nil {
		e.cause.Store(nil)
	} else if _, cause, found := strings.Cut(grpcstatus.Convert(err).Message(), "latest balancer error: "); found {
		e.cause.Store(&cause)
	}
	return err
}

func (e *etcdStore) explain(err error) error {
	if _, answered := errors.AsType[rpctypes.EtcdError](err); answered {
		return err
	}
	if cause := e.cause.Load(); cause != nil {
		return errors.New(*cause)
	}
	if errors.Is(err, context.DeadlineExceeded) || grpcstatus.Code(err) == codes.DeadlineExceeded {
		return errors.New("no answer in time")
	}
	return err
}

// withAdvice names the setting behind a cause that etcd or gRPC puts in its own terms.
func withAdvice(cause string) string {
	switch has := func(part string) bool { return strings.Contains(cause, part) }; {
	case has(rpctypes.ErrUserEmpty.Error()), has(rpctypes.ErrAuthFailed.Error()):
		return cause + " (see cluster-etcd-user and cluster-etcd-password)"
	case has(rpctypes.ErrPermissionDenied.Error()):
		return cause + " (the user needs readwrite on the prefix /cairn/NAME/, where NAME is cluster-name)"
	case has("server preface"):
		return cause + " (either cluster-etcd names something other than etcd, or etcd wants TLS or a certificate)"
	case has("handshake failed"):
		return cause + " (either etcd does not use TLS there, or cluster-etcd-ca-cert-file does not fit it)"
	}
	return cause
}

// withLogin makes a request, and logs in if that takes it.
func withLogin[T any](ctx context.Context, e *etcdStore, request func(context.Context) (T, error)) (answer T, err error) {
	token := e.token.Load()
	if token == nil || token != e.unanswered.Load() {
		began := time.Now()
		if answer, err = request(ctx); err != nil && time.Since(began) > tryTimeout/2 {
			e.unanswered.Store(token)
		}
		if !e.needsLogin(err) {
			return answer, err
		}
	}
	if err := e.logIn(ctx, token); err != nil {
		return answer, err
	}
	return request(ctx)
}

// try repeats a request until etcd has answered or refused it, or ctx ends. Tries overlap, so that a member
// which hangs delays it little, and one that is slow is not cut short.
func try[T any](ctx context.Context, e *etcdStore, request func(context.Context) (T, error)) (none T, _ error) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	type outcome struct {
		answer T
		err    error
	}
	outcomes, again := make(chan outcome), time.NewTimer(0)
	defer again.Stop()
	for hedge, last := firstHedge, context.DeadlineExceeded; ; {
		select {
		case <-again.C:
			go func() {
				one, cancel := context.WithTimeout(ctx, tryTimeout)
				defer cancel()
				answer, err := withLogin(one, e, request)
				select {
				case outcomes <- outcome{answer, clientv3.ContextError(one, err)}:
				case <-ctx.Done():
				}
			}()
			again.Reset(hedge)
			hedge = min(2*hedge, lastHedge)
		case o := <-outcomes:
			if o.err == nil || isRefusal(o.err) && !e.needsLogin(o.err) {
				return o.answer, o.err
			}
			last = o.err
			again.Reset(retryPause)
		case <-ctx.Done():
			return none, e.explain(last)
		}
	}
}

// sleep reports whether all of d has passed.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
