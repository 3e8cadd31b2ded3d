package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"mime/multipart"

	"github.com/xuri/excelize/v2"
)

const (
	riverTarget  = 2.0
	memoryTarget = 256 // MB
	messageText  = "Hi {{name}}, your order {{order}} has shipped and will arrive on Friday."
)

// list is the body of a POST /v1/batches.
type list struct {
	contentType string
	body        []byte
	size        int
}

// eachRecipient makes distinct mobile numbers in random order, new at every run.
func eachRecipient(size int, add func(phone int, name string, order int)) {
	names := []string{"Wei", "Fang", "Na", "Yang", "Jing", "Lei", "Min", "Yong", "Jie", "Ting", "Xiaoming", "Guanghui"}
	prefixes := []int{130, 131, 135, 136, 138, 139, 150, 158, 159, 186, 187, 188}
	seen := make(map[int]bool, size)
	for len(seen) < size {
		if phone := prefixes[rand.N(len(prefixes))]*100_000_000 + rand.N(100_000_000); !seen[phone] {
			seen[phone] = true
			add(phone, names[rand.N(len(names))], 1_000_000+rand.N(9_000_000))
		}
	}
}

func jsonList(size int) list {
	body := fmt.Appendf(nil, `{"category":"notification","text":%q,"recipients":[`, messageText)
	eachRecipient(size, func(phone int, name string, order int) {
		body = fmt.Appendf(body, `{"phone":"%d","vars":{"name":%q,"order":"%d"}},`, phone, name, order)
	})
	return list{body: append(body[:len(body)-1], "]}"...), size: size}
}

func fileList(size int, write func(file io.Writer)) list {
	// Writes to a buffer do not fail.
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	_ = form.WriteField("category", "notification")
	_ = form.WriteField("text", messageText)
	file, _ := form.CreateFormFile("file", "list")
	write(file)
	_ = form.Close()
	return list{contentType: form.FormDataContentType(), body: body.Bytes(), size: size}
}

func csvList(size int) list {
	return fileList(size, func(file io.Writer) {
		_, _ = fmt.Fprintln(file, "phone,name,order")
		eachRecipient(size, func(phone int, name string, order int) { _, _ = fmt.Fprintf(file, "%d,%s,%d\n", phone, name, order) })
	})
}

// xlsxList leaves failures to the API, which refuses a workbook that is not whole.
func xlsxList(size int) list {
	return fileList(size, func(file io.Writer) {
		workbook := excelize.NewFile()
		defer workbook.Close()
		sheet, _ := workbook.NewStreamWriter("Sheet1")
		line := 1
		_ = sheet.SetRow("A1", []any{"phone", "name", "order"})
		eachRecipient(size, func(phone int, name string, order int) {
			line++
			_ = sheet.SetRow(fmt.Sprint("A", line), []any{phone, name, order})
		})
		_, _ = sheet.Flush(), workbook.Write(file)
	})
}

func (b *bench) mainJob(ctx context.Context) error {
	fmt.Printf("\nThe main job: %d recipients as JSON, first byte to finished, beside as many no-op jobs in River\n", b.size)
	var ratios []float64
	for run := range b.runs {
		peer, err := b.river(ctx, b.size)
		if err != nil {
			return err
		}
		ours, err := b.send(ctx, "sandbox://", jsonList(b.size))
		if err != nil {
			return err
		}
		ratios = append(ratios, ours.rate/peer)
		fmt.Printf("  run %d: %.2fx; River %.0f/s; Volley %s\n", run+1, ours.rate/peer, peer, ours)
	}
	b.judge(median(ratios) >= riverTarget, "median %.2fx River, against a target of %.0fx", median(ratios), riverTarget)
	return nil
}

func (b *bench) largeJob(ctx context.Context) error {
	fmt.Printf("\nTen times that: %d recipients\n", 10*b.size)
	peak := 0
	for _, form := range []struct {
		name string
		make func(int) list
	}{{"JSON", jsonList}, {"CSV", csvList}} {
		ours, err := b.send(ctx, "sandbox://", form.make(10*b.size))
		if err != nil {
			return err
		}
		fmt.Printf("  as %s: %s\n", form.name, ours)
		peak = max(peak, ours.memory["api"], ours.memory["scheduler"], ours.memory["worker"])
	}
	b.judge(peak > 0 && peak < memoryTarget, "the largest role peaked at %d MB, against a target of under %d", peak, memoryTarget)
	return nil
}
