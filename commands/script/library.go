package script

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cairndb/cairn/commands/lua"
)

// Library is the functions that one FUNCTION LOAD registered. It never changes once loaded.
type Library struct {
	Name      string
	Source    []byte
	Functions []*Script // in the order of registration

	names map[string]bool // of the functions, folded
}

// Libraries holds the loaded functions. Their names ignore case, but the libraries' do not.
type Libraries struct {
	options Options
	runtime *runtime // nil until a library needs it

	mu        sync.Mutex // is needed to change the maps, and to read them from another goroutine
	libraries map[string]*Library
	functions map[string]*Script // by folded name
}

// NewLibraries returns an empty set of libraries.
func NewLibraries(options Options) *Libraries {
	return &Libraries{options: options, libraries: map[string]*Library{}, functions: map[string]*Script{}}
}

// fold appends name with its ASCII letters in lower case.
func fold[T string | []byte](dst []byte, name T) []byte {
	for i := range len(name) {
		c := name[i]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

func folded(name string) string { return string(fold(nil, name)) }

// Find returns a function, or nil.
func (ls *Libraries) Find(name []byte) *Script {
	var buffer [64]byte
	name = fold(buffer[:0], name)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.functions[string(name)]
}

// All returns the libraries in order of name.
func (ls *Libraries) All() []*Library {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return slices.SortedFunc(maps.Values(ls.libraries), func(a, b *Library) int { return strings.Compare(a.Name, b.Name) })
}

// Count returns how many libraries and functions there are.
func (ls *Libraries) Count() (libraries, functions int64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return int64(len(ls.libraries)), int64(len(ls.functions))
}

// SourceBytes returns the length of all the libraries' sources.
func (ls *Libraries) SourceBytes() (bytes int64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, library := range ls.libraries {
		bytes += int64(len(library.Source))
	}
	return bytes
}

// Load runs a library's source, for at most timeout unless that is 0, and adds
// the functions that it registers. After an error nothing has changed.
func (ls *Libraries) Load(source []byte, replace bool, timeout time.Duration) (*Library, error) {
	name, code, err := parseLibrary(source)
	if err != nil {
		return nil, err
	}
	old := ls.libraries[name]
	if old != nil && !replace {
		return nil, errorf("Library '%s' already exists", name)
	}
	if ls.runtime == nil {
		ls.runtime = newRuntime(ls.options, true)
	}
	library := &Library{Name: name, Source: bytes.Clone(source), names: map[string]bool{}}
	if err := ls.runtime.load(library, string(code), timeout); err != nil {
		return nil, err
	}
	if len(library.Functions) == 0 {
		return nil, Error("ERR No functions registered")
	}
	for _, f := range library.Functions {
		if other := ls.functions[folded(f.Name)]; other != nil && other.Library != old {
			return nil, errorf("Function %s already exists", f.Name)
		}
	}

	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.remove(name)
	ls.libraries[name] = library
	for _, f := range library.Functions {
		ls.functions[folded(f.Name)] = f
	}
	return library, nil
}

// Delete removes a library, and reports whether there was one.
func (ls *Libraries) Delete(name string) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.remove(name)
}

func (ls *Libraries) remove(name string) bool {
	library := ls.libraries[name]
	if library == nil {
		return false
	}
	for function := range library.names {
		delete(ls.functions, function)
	}
	delete(ls.libraries, name)
	return true
}

// Flush removes every library, and the Lua state with them.
func (ls *Libraries) Flush() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.runtime = nil
	clear(ls.libraries)
	clear(ls.functions)
}

// load runs a library's code where it can only register functions and log.
func (r *runtime) load(library *Library, code string, timeout time.Duration) error {
	compiled, err := r.state.Compile(code, "@user_function")
	if err != nil {
		return errorf("Error compiling function: %v", err)
	}
	if timeout > 0 {
		fired := make(chan struct{})
		timer := time.AfterFunc(timeout, func() {
			r.state.Interrupt()
			close(fired)
		})
		defer func() {
			if !timer.Stop() {
				<-fired
				r.state.ClearInterrupt()
			}
		}()
	}
	r.loading = library
	r.state.Restrict(map[string]lua.Value{"redis": r.loaderTable()})
	_, err = r.state.Call(compiled)
	r.state.Restrict(nil)
	r.loading = nil
	if failure, ok := errors.AsType[*lua.Error](err); ok {
		message, _ := describe(failure, "ERR FUNCTION LOAD timeout")
		return errorf("Error registering functions: %s", message)
	}
	return nil
}

func (r *runtime) registerFunction(l *lua.Thread) int {
	library := r.loading
	if library == nil {
		return raise(l, "ERR redis.register_function can only be called on FUNCTION LOAD command")
	}
	f := &Script{Flags: Declared, Library: library, runtime: r}
	var err error
	switch l.GetTop() {
	case 1:
		err = f.readNamedArguments(l.Get(1))
	case 2:
		err = f.readArguments(l.Get(1), l.Get(2))
	default:
		err = Error("ERR wrong number of arguments to redis.register_function")
	}
	switch {
	case err != nil:
		return raise(l, err.Error())
	case !isName(f.Name):
		return raise(l, errBadName.Error())
	case library.names[folded(f.Name)]:
		return raise(l, "ERR Function already exists in the library")
	}
	library.names[folded(f.Name)] = true
	library.Functions = append(library.Functions, f)
	return 0
}

func (s *Script) readArguments(name, callback lua.Value) error {
	var ok bool
	if s.Name, ok = lua.ToString(name); !ok {
		return Error("ERR first argument to redis.register_function must be a string")
	}
	if s.code, ok = callback.(*lua.Function); !ok {
		return Error("ERR second argument to redis.register_function must be a function")
	}
	return nil
}

func (s *Script) readNamedArguments(argument lua.Value) error {
	t, ok := argument.(*lua.Table)
	if !ok {
		return Error("ERR calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments).")
	}
	named := false
	for k, v := range entries(t) {
		key, ok := lua.ToString(k)
		if !ok {
			return Error("ERR named argument key given to redis.register_function is not a string")
		}
		switch folded(key) {
		case "function_name":
			if s.Name, named = lua.ToString(v); !named {
				return Error("ERR function_name argument given to redis.register_function must be a string")
			}
		case "description":
			description, ok := lua.ToString(v)
			if !ok {
				return Error("ERR description argument given to redis.register_function must be a string")
			}
			s.Description = &description
		case "callback":
			if s.code, ok = v.(*lua.Function); !ok {
				return Error("ERR callback argument given to redis.register_function must be a function")
			}
		case "flags":
			if err := s.readFlags(v); err != nil {
				return err
			}
		default:
			return Error("ERR unknown argument given to redis.register_function")
		}
	}
	switch {
	case !named:
		return Error("ERR redis.register_function must get a function name argument")
	case s.code == nil:
		return Error("ERR redis.register_function must get a callback argument")
	}
	return nil
}

func (s *Script) readFlags(v lua.Value) error {
	flags, ok := v.(*lua.Table)
	if !ok {
		return Error("ERR flags argument to redis.register_function must be a table representing function flags")
	}
	for i := 1; lua.Index(flags, i) != lua.Nil; i++ {
		if name, _ := lua.ToString(lua.Index(flags, i)); !s.Flags.add(folded(name)) {
			return Error("ERR unknown flag given")
		}
	}
	return nil
}
