// Package plural makes words agree with a number.
package plural

import "fmt"

// Of puts a number before the words that agree with it.
func Of[N ~int | ~int32](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}
