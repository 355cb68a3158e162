// Writes Go's own CPU and heap profiles into the working directory.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

func inlined(n int) int { return n*n + n/3 }

func spin(context.Context) {
	sum := 0
	for end := time.Now().Add(400 * time.Millisecond); time.Now().Before(end); {
		for n := 0; n < 1000000; n++ {
			sum += inlined(n)
		}
	}
	kept = append(kept, make([]byte, 8<<20+sum&1))
}

func main() {
	cpu, _ := os.Create("cpu.pprof")
	pprof.StartCPUProfile(cpu)
	pprof.Do(context.Background(), pprof.Labels("tenant", "acme"), spin)
	pprof.StopCPUProfile()
	runtime.GC()
	heap, _ := os.Create("heap.pprof")
	pprof.WriteHeapProfile(heap)
}
