package lua

import glua "github.com/yuin/gopher-lua"

var jsonNull Value = &glua.LUserData{Metatable: Nil}

type rand48 uint64

func (s *State) openLibraries() {
	s.openBase()
	s.SetGlobal("coroutine", s.Library(coroutineFuncs, nil))
	s.root.SetMetatable(String(""), tableOf(stringArithmetic, nil))
	s.stringMeta = s.Library(nil, nil)
}
