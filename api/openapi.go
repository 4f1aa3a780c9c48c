package api

import (
	"cmp"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/berth-scheduler/berth/api/service"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
)

const bearer = "bearer"

// humaConfig leaves out huma's own routes: they would take no token, and its docs page loads from elsewhere.
func humaConfig(version string) huma.Config {
	schemas := huma.NewMapRegistry("#/components/schemas/", schemaName)
	describeSpec(schemas)
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info: &huma.Info{Title: "Berth", Version: cmp.Or(version, "unknown")},
			Components: &huma.Components{
				Schemas:         schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{bearer: {Type: "http", Scheme: bearer}},
			},
		},
		Formats:                      map[string]huma.Format{"application/json": huma.DefaultJSONFormat, "json": huma.DefaultJSONFormat},
		RejectUnknownQueryParameters: true,
	}
}

// schemaName keeps the parts of a spec apart from v1's types of the same names.
func schemaName(t reflect.Type, hint string) string {
	name := huma.DefaultSchemaNamer(t, hint)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if spec := reflect.TypeFor[job.Spec](); t.PkgPath() == spec.PkgPath() && t != spec {
		return "Spec" + name
	}
	return name
}

func (r route) operation() huma.Operation {
	method, path, _ := strings.Cut(r.pattern, " ")
	op := huma.Operation{
		OperationID: r.id, Method: method, Path: path, Summary: r.summary,
		MaxBodyBytes: r.maxBody(),
	}
	if r.needs != anyone {
		op.Security = []map[string][]string{{bearer: {}}}
		op.Description = "Needs the role " + r.needs.Role.String() + "."
	}
	if r.needs.WholeCluster {
		op.Description += " A token with a prefix is refused."
	}
	if method != http.MethodGet && r.needs != service.Administer {
		op.Parameters = []*huma.Param{{
			Name: v1.IdempotencyHeader, In: "header", Description: "Makes the same request, sent again with the same token, take effect once.",
			Schema: &huma.Schema{Type: huma.TypeString, MaxLength: new(service.MaxKeyLength)},
		}}
	}
	if r.produces != "" {
		content := map[string]*huma.MediaType{r.produces: {Schema: &huma.Schema{Type: huma.TypeString}}}
		op.Responses = map[string]*huma.Response{"200": {Content: content}}
	}
	return op
}

// describePut tells of the body that job.ParseOne reads, which huma does not see.
func describePut(document *huma.OpenAPI, op *huma.Operation) {
	schemas := document.Components.Schemas
	spec := &huma.MediaType{Schema: schemas.Schema(reflect.TypeFor[job.Spec](), true, "")}
	op.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{"application/json": spec, "application/yaml": spec}}
	schemas.SchemaFromRef(spec.Schema.Ref).Required = nil // the name is in the path
	created := *op.Responses["200"]
	created.Description = http.StatusText(http.StatusCreated)
	op.Responses["201"] = &created
}

// describeAnswer tells of a JSON response that its handler encodes itself.
func describeAnswer[T any](document *huma.OpenAPI, op *huma.Operation) {
	schema := document.Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
	op.Responses["200"].Content = map[string]*huma.MediaType{"application/json": {Schema: schema}}
}

// allowNullBody takes null for no body where one is optional, since that is how clients encode nothing.
func allowNullBody(document *huma.OpenAPI, op *huma.Operation) {
	if op.RequestBody != nil && !op.RequestBody.Required {
		document.Components.Schemas.SchemaFromRef(op.RequestBody.Content["application/json"].Schema.Ref).Nullable = true
	}
}

// The long forms of what may also be written as one string.
type (
	specFetch job.Fetch
	specInput job.Input
)

type specPortCount struct {
	Count int `json:"count"`
}

// writtenAs stands in for a type of the spec whose JSON does not follow from its Go type.
type writtenAs[T any] struct{}

func (writtenAs[T]) Schema(r huma.Registry) *huma.Schema {
	text, whole, number := &huma.Schema{Type: huma.TypeString}, &huma.Schema{Type: huma.TypeInteger}, &huma.Schema{Type: huma.TypeNumber}
	either := func(description string, forms ...*huma.Schema) *huma.Schema {
		return &huma.Schema{Description: description, OneOf: forms}
	}
	switch any(*new(T)).(type) {
	case job.Duration:
		return either("Such as 500ms, 30s, 7d or forever, or a number of seconds.", text, number)
	case job.CatchUp:
		return either("latest, all, none, or a duration. True is all, and false is none.", text, &huma.Schema{Type: huma.TypeBoolean})
	case job.Count:
		return either("A number, or an amount such as 500m.", number, text)
	case job.Size:
		return either("A number of MiB, or a size such as 2GiB.", number, text)
	case job.Share:
		return either("A count, or a percentage such as 25%.", whole, text)
	case job.PortRef:
		return either("A port's index or name.", whole, text)
	case job.Ports:
		port := either("A number, a name, a form such as 53/udp or 8080:80, or the fields.", whole, text, r.Schema(reflect.TypeFor[job.Port](), true, ""))
		return either("A list, or a count. A lone number from 1024 up is a port.", whole,
			r.Schema(reflect.TypeFor[specPortCount](), true, ""), &huma.Schema{Type: huma.TypeArray, Items: port})
	case job.Fetch:
		return either("A URI, alone or with options.", text, r.Schema(reflect.TypeFor[specFetch](), true, ""))
	case job.Input:
		return either("A value, alone or with preferred hosts.", text, r.Schema(reflect.TypeFor[specInput](), true, ""))
	}
	return &huma.Schema{Type: huma.TypeString, Enum: specEnums[reflect.TypeFor[T]()]}
}

var specEnums = map[reflect.Type][]any{
	reflect.TypeFor[job.Kind]():          enum(job.Service, job.System, job.Batch, job.Workflow),
	reflect.TypeFor[resource.DiskKind](): enum(resource.RootDisk, resource.PathDisk, resource.MountDisk),
	reflect.TypeFor[job.Spread]():        enum(job.Greedy, job.Separate, job.Optimistic),
	reflect.TypeFor[job.OnFailure]():     enum(job.Rollback, job.Pause),
	reflect.TypeFor[job.Overlap]():       enum(job.Skip, job.Queue, job.Allow, job.Replace),
	reflect.TypeFor[job.Entrypoint]():    enum(job.ImageEntrypoint, job.NoEntrypoint),
	reflect.TypeFor[job.Containerizer](): enum(job.DockerContainerizer, job.MesosContainerizer),
}

func enum[T ~string](values ...T) (names []any) {
	for _, value := range values {
		names = append(names, string(value))
	}
	return names
}

func describeSpec(r huma.Registry) {
	for _, describe := range []func(huma.Registry){
		alias[job.Duration], alias[job.CatchUp], alias[job.Count], alias[job.Size], alias[job.Share],
		alias[job.PortRef], alias[job.Ports], alias[job.Fetch], alias[job.Input],
		alias[job.Kind], alias[job.Spread], alias[job.OnFailure], alias[job.Overlap], alias[job.Entrypoint], alias[job.Containerizer],
		alias[resource.DiskKind],
	} {
		describe(r)
	}
}

func alias[T any](r huma.Registry) {
	r.RegisterTypeAlias(reflect.TypeFor[T](), reflect.TypeFor[writtenAs[T]]())
}
