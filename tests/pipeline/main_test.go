// Package pipeline tests all the stages together, in process and on a fake broker. It needs nothing but Go.
package pipeline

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
