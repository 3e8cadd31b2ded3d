package list

import (
	"errors"

	"github.com/volley/volley/internal/fault"
)

const shownProblems = 100

// Tally counts the rows of an import.
type Tally struct {
	Total    int          `json:"total"`
	Skipped  int          `json:"skipped" doc:"Rows that could not be read"`
	Problems []RowProblem `json:"problems" doc:"The first 100 of those"`
}

// RowProblem is a row that could not be read.
type RowProblem struct {
	Line   int    `json:"line"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

type fatalError struct{ cause error }

func (e fatalError) Error() string { return e.cause.Error() }

// Fatal makes a fault in one row refuse the whole list, in [Tally.Read].
func Fatal(cause error) error { return fatalError{cause} }

// Read gives each sound row to take. A fault from take skips the row; any other error ends the list.
func (t *Tally) Read(rows Rows, take func(Row) error) error {
	t.Problems = []RowProblem{}
	for row, err := range rows {
		if t.Total++; err != nil {
			return err
		} else if t.Total > MaxRows {
			return ErrTooManyRows
		}
		if row.Problem == nil {
			err = take(row)
		}
		if fatal, ok := errors.AsType[fatalError](err); ok {
			return fatal.cause
		} else if bad, ok := errors.AsType[*fault.Error](err); ok {
			row.Problem = &Problem{bad.Code, bad.Message}
		} else if err != nil {
			return err
		}
		if row.Problem != nil {
			if t.Skipped++; t.Skipped <= shownProblems {
				t.Problems = append(t.Problems, RowProblem{row.Line, row.Problem.Reason, row.Problem.Detail})
			}
		}
	}
	return nil
}
