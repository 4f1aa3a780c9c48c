package ui

import (
	v1 "github.com/berth-scheduler/berth/api/v1"
)

// previewVolumes is how many volumes the page of a job or agent lists.
const previewVolumes = 20

func volumeList(r *request) (page, error) {
	q := v1.VolumeQuery{Page: r.paging(), Job: r.param("job"), Host: r.param("host"), Search: r.param("search"), State: v1.VolumeState(r.param("state"))}
	list, err := r.view.Volumes(q)
	return page{Template: "volumes", Title: "Volumes", Section: "volumes", Data: listing[v1.VolumeQuery, v1.Volume]{q, list.Items, r.pager(list.Next)}}, err
}

// someVolumes returns the first few. Its query is one that the page's subject has shown to be valid.
func (r *request) someVolumes(q v1.VolumeQuery) v1.List[v1.Volume] {
	q.Limit = previewVolumes
	list, _ := r.view.Volumes(q)
	return list
}

type volumePage struct {
	Volume    v1.Volume
	JobExists bool
	Buttons   []button
	Events    []v1.Event
}

func volumeDetail(r *request) (page, error) {
	volume, err := r.view.Volume(r.PathValue("id"))
	if err != nil {
		return page{}, err
	}
	data := volumePage{Volume: volume, JobExists: r.view.State.Job(volume.Job) != nil}
	data.Events = r.latestEvents(v1.EventQuery{Job: volume.Job, Host: volume.Host, Type: "volume", Tail: recentEvents})
	if r.view.Destroyable(volume.ID) {
		data.Buttons = r.buttons(volumes, volume.ID, "destroy")
	}
	return page{Template: "volume", Title: volume.ID, Section: "volumes", Data: data}, nil
}

// withSiblings returns a volume and those that are destroyed together with it.
func (r *request) withSiblings(id string) ([]v1.Volume, error) {
	volume, err := r.view.Volume(id)
	if err != nil {
		return nil, err
	}
	all := []v1.Volume{volume}
	for _, sibling := range volume.Siblings {
		if volume, err = r.view.Volume(sibling); err != nil {
			return nil, err
		}
		all = append(all, volume)
	}
	return all, nil
}
