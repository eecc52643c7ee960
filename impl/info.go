package impl

import (
	"fmt"
	"strings"

	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/version"
)

// announce prints what SHMEM_VERSION, SHMEM_INFO and SHMEM_DEBUG ask for.
func announce(pe *PE) {
	settings := &pe.options.Settings
	pe.debug("starts, of %d, with a heap of %v at %p", pe.Size(), config.Size(pe.job.HeapSize), memory.Pointer(pe.job.File.Heap))
	if asked := settings.Version || settings.Info; pe.Rank() != 0 || !asked {
		return
	}
	lines := []string{fmt.Sprintf("%s %s, OpenSHMEM %s", version.Name, version.Release, settings.ReportVersion)}
	if settings.Info {
		for _, setting := range settings.List() {
			lines = append(lines, fmt.Sprintf("  %s=%s\n      %s", setting.Name, setting.Value(), setting.Help))
		}
		lines = append(lines, describeRoutes(pe), "Huge pages: "+describeHugePages(settings.HugePages))
	}
	pe.options.Process.Print(strings.Join(lines, "\n"))
}

func describeHugePages(setting string) string {
	switch {
	case heap.KernelGivesHugePages():
		return "from the kernel, at their first use"
	case setting == "never":
		return "none, because of SHMEM_HUGE_PAGES"
	}
	if err := heap.ProbeCollapse(); err != nil {
		return "none, because " + err.Error()
	}
	return "by MADV_COLLAPSE, for each 2 MiB of blocks in use"
}

// announceEnd prints what SHMEM_INFO and SHMEM_DEBUG ask for when a PE ends.
func announceEnd(pe *PE) {
	pe.debug("ends")
	if !bool(pe.options.Settings.Info) || pe.Rank() != 0 || heap.KernelGivesHugePages() {
		return
	}
	asked, got := pe.job.File.Collapsed()
	pe.options.Process.Print(fmt.Sprintf("Huge pages: PE 0 got %v of the %v that it could use", config.Size(got), config.Size(asked)))
}

func (pe *PE) warn(message string) {
	pe.options.Process.Print(fmt.Sprintf("shmem: PE %d: warning: %s.", pe.Rank(), message))
}

// describeRoutes says how a PE reaches each of the job's.
func describeRoutes(pe *PE) string {
	var routes diag.Tally
	network := pe.job.TransportName()
	for rank := range pe.Size() {
		way := network
		sameProgram := pe.Addresses.SameProgram(rank)
		if pe.router.IsNeighbour(rank) {
			way = "mapped memory"
			if !pe.job.SharedGlobals && rank != pe.Rank() && sameProgram {
				way += "; global variables over " + network
			}
		}
		if !sameProgram {
			way += "; another executable, so no global variables"
		}
		routes.Add(rank, way)
	}
	return fmt.Sprintf("Routes from PE %d, in a job of %d with heaps of %v:\n  %s",
		pe.Rank(), pe.Size(), config.Size(pe.job.HeapSize), routes.Join(": ", "\n  "))
}
