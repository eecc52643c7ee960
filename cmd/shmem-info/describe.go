package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"goshmem/ascend"
	"goshmem/cuda"
	"goshmem/impl/config"
	"goshmem/impl/transport/ucx"
	"goshmem/impl/version"
)

func describe(env config.Environment, settings config.Settings) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "%s %s, OpenSHMEM %s\n", version.Name, version.Release, settings.ReportVersion)

	fmt.Fprintln(out, "\nSettings (* is set in the environment)")
	for _, setting := range settings.List() {
		mark, value := " ", setting.Value()
		_, set := env[setting.Name]
		if _, setByTwin := env[setting.Twin]; set || setByTwin {
			mark = "*"
		} else if setting.Default == "" {
			value = ""
		}
		fmt.Fprintf(out, "%s %s\t%s\n", mark, setting.Name, cmp.Or(value, "(unset)"))
	}

	within, between := routes(settings.Network)
	fmt.Fprintf(out, "\nRoutes\n  within this host\t%s\n  between hosts\t%s\n", within, between)

	fmt.Fprintln(out, "\nGPUs")
	if inventory, err := cuda.Survey(); err != nil {
		fmt.Fprintf(out, "  %v\n", err) // most hosts have none, which is no failure
	} else {
		listGPUs(out, inventory)
	}

	fmt.Fprintln(out, "\nNPUs")
	if inventory, err := ascend.Survey(settings.Device); err != nil {
		fmt.Fprintf(out, "  %v\n", err)
	} else {
		listNPUs(out, inventory)
	}
	return out.Flush()
}

func routes(settings config.Network) (within, between string) {
	switch {
	case settings.Transport != "auto":
		forced := strings.ToUpper(settings.Transport) + ", as SHMEM_TRANSPORT asks"
		return forced, forced
	case ucx.HasRDMADevice(settings):
		return "shared memory", "UCX, if the other hosts have an RDMA device too, else TCP"
	}
	return "shared memory", "TCP, as this host has no RDMA device that UCX can use"
}

func nameRuntime(inventory ascend.Inventory) string {
	kind := "Ascend runtime"
	if inventory.Emulated {
		kind = "EMULATOR of the Ascend runtime"
	}
	return fmt.Sprintf("%s: %s, CANN %v, ACL %s", kind, inventory.Library, inventory.Release, cmp.Or(inventory.Version, "of unknown version"))
}

func listGPUs(out io.Writer, inventory cuda.Inventory) {
	kind := "NVIDIA driver"
	if inventory.Emulated {
		kind = "EMULATOR of the NVIDIA driver"
	}
	fmt.Fprintf(out, "  %s, CUDA %s\n  device\tname\tarchitecture\tSMs\tmemory\tUUID\n", kind, inventory.Version)
	for _, gpu := range inventory.Devices {
		fmt.Fprintf(out, "  %d\t%s\tsm_%d%d\t%d\t%v\t%s\n",
			gpu.Ordinal, gpu.Name, gpu.Major, gpu.Minor, gpu.Multiprocessors, config.Size(gpu.Memory), gpu.UUID)
	}
}

func listNPUs(out io.Writer, inventory ascend.Inventory) {
	number := func(n int64) string {
		if n == ascend.Unknown {
			return "-"
		}
		return strconv.FormatInt(n, 10)
	}
	fmt.Fprintf(out, "  %s\n  device\tphysical\tSoC\tmemory\tserver\tpod\n", nameRuntime(inventory))
	for _, device := range inventory.Devices {
		memory := "-"
		if device.Memory != ascend.Unknown {
			memory = config.Size(device.Memory).String()
		}
		fmt.Fprintf(out, "  %d\t%s\t%s\t%s\t%s\t%s\n",
			device.Index, number(int64(device.Physical)), device.SoC, memory, number(device.Server), number(device.Pod))
	}
}
