// Package ranks sorts by small whole numbers, in linear time.
package ranks

// Sort returns the items in the order of their ranks, and equals in their own. It asks for each rank once, in that order.
func Sort[T any](items []T, rankOf func(T) int) []T {
	ranks, starts := make([]int, len(items)), []int{0}
	for i, item := range items {
		ranks[i] = rankOf(item)
		starts = append(starts, make([]int, max(ranks[i]+2-len(starts), 0))...)
		starts[ranks[i]+1]++
	}
	for rank := 1; rank < len(starts); rank++ {
		starts[rank] += starts[rank-1]
	}
	sorted := make([]T, len(items))
	for i, rank := range ranks {
		sorted[starts[rank]] = items[i]
		starts[rank]++
	}
	return sorted
}

// Deal returns the first item of each group, then the second of each, and so on.
func Deal[T any](items []T, groupOf func(T) string) []T {
	ahead := map[string]int{}
	return Sort(items, func(item T) int {
		group := groupOf(item)
		ahead[group]++
		return ahead[group]
	})
}
