package clock

import (
	"log/slog"
	"strings"
	"testing"

	"gpucast/internal/health"
	"gpucast/schemas"
)

const startMs = 1_790_000_000_000

// A machine has a clock that is errorMs ahead of the true time.
type machine struct {
	t                  *testing.T
	elapsedMs, errorMs int64
	board              *health.Board
	clock              *Clock
}

func newMachine(t *testing.T, errorMs int64) *machine {
	m := &machine{t: t, errorMs: errorMs, board: health.NewBoard(slog.New(slog.DiscardHandler))}
	m.clock = New(m.board, func() (int64, int64) { return startMs + m.elapsedMs + m.errorMs, m.elapsedMs })
	return m
}

// expect lets time pass, and wants the clock to be wantErrorMs off and the board to say something, or nothing for "".
func (m *machine) expect(afterMs, wantErrorMs int64, trouble, warning string) {
	m.t.Helper()
	m.elapsedMs += afterMs
	if got := m.clock.NowMs() - startMs - m.elapsedMs; got != wantErrorMs {
		m.t.Errorf("the clock is %d ms off, and should be %d", got, wantErrorMs)
	}
	for _, said := range [][2]string{{strings.Join(m.board.Troubles(), ""), trouble}, {strings.Join(m.board.Warnings(), ""), warning}} {
		if !strings.Contains(said[0], said[1]) || (said[1] == "" && said[0] != "") {
			m.t.Errorf("it says %q, and should %q", said[0], said[1])
		}
	}
}

func TestABlipIsIgnoredAndNamed(t *testing.T) {
	for jumpMs, words := range map[int64]string{2 * schemas.HourMs: "2 h ahead", -400 * schemas.DayMs: "400 days back", 45 * schemas.SecondMs: "45 s ahead"} {
		m := newMachine(t, 0)
		m.expect(schemas.HourMs, 0, "", "")
		m.errorMs = jumpMs
		m.expect(0, 0, "clock: this machine's clock has jumped "+words, "")
		m.expect(6000, 0, words, "")
		m.errorMs = 0
		m.expect(0, 0, "", words+" for a moment")
		m.expect(schemas.HourMs, 0, "", "")
	}
}

func TestAJumpThatLastsIsFollowed(t *testing.T) {
	m := newMachine(t, 0)
	m.errorMs = 2 * schemas.HourMs
	m.expect(schemas.DayMs, 0, "jumped", "")
	m.expect(probationMs, 2*schemas.HourMs, "", "has followed it")
}

func TestAClockThatWasWrongAtTheStartIsSoonLeftBehind(t *testing.T) {
	m := newMachine(t, 2*schemas.HourMs)
	m.errorMs = 0
	m.expect(6000, 2*schemas.HourMs, "2 h back", "")
	m.expect(6000, 0, "", "has followed it")
}

func TestAClockThatIsNotSetGivesNoTime(t *testing.T) {
	m := newMachine(t, -startMs)
	m.expect(0, -startMs, "says 1970-01-01", "")
	m.errorMs = 0
	m.expect(1000, 0, "", "")
	m.errorMs = -startMs
	m.expect(1000, 0, "jumped", "")
	m.expect(schemas.DayMs, 0, "jumped", "")
}
