package profile

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"goshmem/impl/config"
)

func showTime(d time.Duration) string {
	value, unit := float64(d), 0
	for ; value >= 999.5 && unit < 3; unit++ {
		value /= 1000
	}
	decimals := 0
	if value < 99.95 && unit > 0 {
		decimals = 1
	}
	return fmt.Sprintf("%.*f %s", decimals, value, [...]string{"ns", "µs", "ms", "s"}[unit])
}

func percent[T uint64 | time.Duration](part, whole T) float64 {
	return 100 * float64(part) / float64(max(whole, 1))
}

func showShare[T uint64 | time.Duration](part, whole T) string {
	if share := percent(part, whole); share >= 9.95 {
		return fmt.Sprintf("%.0f%%", share)
	}
	return fmt.Sprintf("%.1f%%", percent(part, whole))
}

func showCount(count uint64) string {
	text := strconv.FormatUint(count, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func showRoughly(count uint64) string {
	value, unit := float64(count), 0
	for ; value >= 999.5 && unit < 4; unit++ {
		value /= 1000
	}
	return strconv.FormatFloat(value, 'g', 3, 64) + [...]string{"", "k", "M", "G", "T"}[unit]
}

func showBytes(n uint64) string { return strings.Replace(config.Size(n).String(), "bytes", "B", 1) }
