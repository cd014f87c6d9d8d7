package model

// ContainerKey identifies a container.
type ContainerKey struct{ Namespace, ID string }

// WithID returns the key of the container id in the same namespace.
func (k ContainerKey) WithID(id string) ContainerKey {
	return ContainerKey{Namespace: k.Namespace, ID: id}
}
