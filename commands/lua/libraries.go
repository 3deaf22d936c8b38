package lua

import (
	"syscall"
	"time"
)

func (s *State) openLibraries() {
	s.openBase()
	s.SetGlobal("bit", s.Library(bitFuncs, nil))
	s.SetGlobal("cjson", s.protect(newJSONModule()))
	s.SetGlobal("cmsgpack", s.Library(msgpackFuncs, msgpackFields))
	s.SetGlobal("coroutine", s.Library(coroutineFuncs, nil))
	s.SetGlobal("math", s.Library(mathFuncs, mathFields))
	s.SetGlobal("os", s.Library(map[string]GoFunc{"clock": osClock}, nil))
	s.SetGlobal("struct", s.Library(structFuncs, nil))
	s.SetGlobal("table", s.Library(tableFuncs, nil))

	methods := tableOf(stringFuncs, nil)
	s.SetGlobal("string", s.protect(methods))
	s.root.SetMetatable(String(""), tableOf(stringArithmetic, map[string]Value{"__index": methods}))
	s.stringMeta = s.Library(nil, map[string]Value{"__index": s.Global("string")})
	s.arrayMeta = metatable(arrayMark, True)
	s.protect(s.arrayMeta)
	s.random = initialRandom
}

// osClock returns the seconds of processor time that the process has used.
func osClock(l *Thread) int {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return Errorf(l, "cannot read the clock: %v", err)
	}
	return push(l, Number(time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds()))
}
