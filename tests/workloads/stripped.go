// SPDX-License-Identifier: GPL-2.0

// Calls main.work 25 times. The test that builds it strips it.
package main

import "fmt"

//go:noinline
func work(n int) int { return n*n + 1 }

func main() {
	sum := 0
	for i := 0; i < 25; i++ {
		sum += work(i)
	}
	fmt.Println(sum)
}
