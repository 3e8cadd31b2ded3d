package pdu

import "fmt"

// Status is a response's command_status.
type Status uint32

// The statuses that Volley names.
const (
	OK             Status = 0x00
	BadLength      Status = 0x01
	BadCommand     Status = 0x03
	NotBound       Status = 0x04
	AlreadyBound   Status = 0x05
	SystemError    Status = 0x08
	BadSource      Status = 0x0A
	BadDestination Status = 0x0B
	BindFailed     Status = 0x0D
	BadPassword    Status = 0x0E
	BadSystemID    Status = 0x0F
	QueueFull      Status = 0x14
	SubmitFailed   Status = 0x45
	Throttled      Status = 0x58
	TryLater       Status = 0x64
	NeverTaken     Status = 0x65
)

var meanings = map[Status]string{
	BadLength: "invalid message length", BadCommand: "invalid command", NotBound: "not bound", AlreadyBound: "already bound",
	SystemError: "system error", BadSource: "invalid source address", BadDestination: "invalid destination address",
	BindFailed: "bind failed", BadPassword: "invalid password", BadSystemID: "invalid system id", QueueFull: "message queue full",
	SubmitFailed: "submit failed", Throttled: "throttled", TryLater: "temporary error",
}

func (s Status) String() string {
	text := fmt.Sprintf("SMPP status 0x%02X", uint32(s))
	if meaning := meanings[s]; meaning != "" {
		text += " (" + meaning + ")"
	}
	return text
}
