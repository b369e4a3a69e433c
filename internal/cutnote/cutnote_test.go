package cutnote

import "testing"

func TestANoteIsReadAsItWasWritten(t *testing.T) {
	for _, want := range []Note{
		{FromMiB: 4096, ToMiB: 2048},
		{FromMiB: 1000, ToMiB: 500, PerCPU: true},
		{FromMiB: 1000, ToMiB: 500, PerCPU: true, PutBack: true},
	} {
		if got, found := Find("mine " + want.String()); !found || got != want {
			t.Errorf("%s was read as %+v", want, got)
		}
	}
}

func TestWhatIsNotACutIsNotFound(t *testing.T) {
	for _, comment := range []string{
		"", "[gpucast: --mem=100M would do]", "[gpucast: --mem was 100M, now 0M;", "[gpucast: --mem was 100M, now 200M;",
		"[gpucast: --mem was 99999999999999999999M, now 1M;",
	} {
		if note, found := Find(comment); found {
			t.Errorf("%q was read as %+v", comment, note)
		}
	}
}

// FuzzFind wants whatever is found in a comment to be a cut, and to be read back as it is written.
func FuzzFind(f *testing.F) {
	f.Add("mine " + Note{FromMiB: 4096, ToMiB: 2048}.String())
	f.Add(Note{FromMiB: 1000, ToMiB: 500, PerCPU: true, PutBack: true}.String())
	f.Fuzz(func(t *testing.T, comment string) {
		note, found := Find(comment)
		if !found {
			return
		}
		if again, _ := Find(note.String()); again != note || note.ToMiB <= 0 || note.ToMiB >= note.FromMiB {
			t.Fatalf("got %+v, and then %+v", note, again)
		}
	})
}
