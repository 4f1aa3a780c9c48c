package devcluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// Metrics holds a replica's metrics by their names, with labels as they are written.
type Metrics map[string]float64

// Metrics scrapes one replica.
func (c *Cluster) Metrics(ctx context.Context, r *Replica) (Metrics, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the metrics of %s: %s: %w", r.ID, response.Status, err)
	}
	metrics := Metrics{}
	for line := range strings.Lines(string(body)) {
		gap := strings.LastIndexByte(line, ' ')
		if value, err := strconv.ParseFloat(strings.TrimSpace(line[gap+1:]), 64); err == nil && gap > 0 && line[0] != '#' {
			metrics[line[:gap]] = value
		}
	}
	return metrics, nil
}

// ResidentMiB is the memory that the process occupies.
func (m Metrics) ResidentMiB() float64 { return m["process_resident_memory_bytes"] / (1 << 20) }

// Goroutines counts the process's goroutines.
func (m Metrics) Goroutines() int { return int(m["go_goroutines"]) }

// CPUSeconds is the processor time that the process has used.
func (m Metrics) CPUSeconds() float64 { return m["process_cpu_seconds_total"] }
