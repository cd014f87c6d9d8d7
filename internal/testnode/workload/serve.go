package workload

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

const (
	// AnswerVariable is the environment variable that makes a run serve. Its value is the response to each HTTP request and
	// UDP datagram on Port.
	AnswerVariable = "ANSWER"
	Port           = 8080
)

// Link is a network interface of a run.
type Link struct {
	Name, MAC string
	// Addresses excludes link-local addresses.
	Addresses []string
}

// Addresses returns the IP addresses of all links of the run.
func (r Run) Addresses() (all []string) {
	for _, link := range r.Links {
		all = append(all, link.Addresses...)
	}
	return all
}

// startServer responds with answer until the process exits, and returns the links that it listens on.
func startServer(answer string) ([]Link, error) {
	address := ":" + strconv.Itoa(Port)
	listener, tcpErr := net.Listen("tcp", address)
	packets, udpErr := net.ListenPacket("udp", address)
	if err := errors.Join(tcpErr, udpErr); err != nil {
		return nil, err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go respondToRequest(conn, answer)
		}
	}()
	go func() {
		var request [64]byte
		for _, from, err := packets.ReadFrom(request[:]); err == nil; _, from, err = packets.ReadFrom(request[:]) {
			_, _ = packets.WriteTo([]byte(answer), from) // The client retries.
		}
	}()
	return listLinks()
}

// respondToRequest avoids net/http, which would slow the start of every run.
func respondToRequest(conn net.Conn, answer string) {
	defer conn.Close()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if lines.Text() == "" {
			fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\n\r\n%s", answer)
			return
		}
	}
}

func listLinks() (links []Link, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, i := range interfaces {
		addresses, err := i.Addrs()
		if err != nil {
			return nil, err
		}
		link := Link{Name: i.Name, MAC: i.HardwareAddr.String()}
		for _, address := range addresses {
			if subnet, _ := address.(*net.IPNet); subnet != nil && subnet.IP.IsGlobalUnicast() {
				link.Addresses = append(link.Addresses, subnet.IP.String())
			}
		}
		if len(link.Addresses) > 0 {
			links = append(links, link)
		}
	}
	slices.SortFunc(links, func(a, b Link) int { return strings.Compare(a.Name, b.Name) })
	return links, nil
}
