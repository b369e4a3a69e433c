// Package kit has what the tests of the whole pipeline share: inputs, in-process hosts and servers, and checks of results.
// Its paths are relative to a package directly under tests.
package kit

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
