package kv

import (
	"os"
	"runtime"
)

// spareSlots adds scheduler slots while many reads reach the device. A goroutine that sleeps in a read keeps
// its slot, so with one for each core, commands on hot keys would wait for the device too. At other times more
// slots than cores only slow them down.
type spareSlots struct {
	// calm counts the ticks since reads were many. It is 0 while there are no spare slots.
	calm int
}

func (s *Store) watchSlots() {
	const manyReads, patience, mostSpare = 400, 10, 16 // reads in a tick, and ticks
	spare, cores := &s.spareSlots, runtime.NumCPU()
	switch many := s.fetchers.deviceReads.Swap(0) >= manyReads; {
	case s.slots != int64(cores) || os.Getenv("GOMAXPROCS") != "": // The operator or a CPU quota has changed the number.
	case many:
		spare.calm = 1
		runtime.GOMAXPROCS(cores + min(2*cores, mostSpare))
	case spare.calm > patience:
		spare.calm = 0
		runtime.SetDefaultGOMAXPROCS()
	case spare.calm > 0:
		spare.calm++
	}
}
