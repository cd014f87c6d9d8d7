// Command app counts its visitors in Redis. Like many a real one, it exits if its database is not ready.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "health" {
		if _, err := http.Get("http://127.0.0.1:8000/health"); err != nil { //nolint:bodyclose // The process ends.
			log.Fatal(err)
		}
		return
	}
	if found, err := ask("EXISTS schema"); found != 1 {
		log.Fatalf("the database is not ready: %v", err)
	}
	log.Print("serving")
	http.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		if visits, err := ask("INCR visits"); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			_, _ = fmt.Fprintln(w, "visit", visits)
		}
	})
	log.Fatal(http.ListenAndServe(":8000", nil))
}

// ask sends Redis a command whose answer is a number.
func ask(command string) (answer int, err error) {
	db, err := net.Dial("tcp", "db:6379")
	if err != nil {
		return 0, err
	}
	defer db.Close()
	if _, err = fmt.Fprintln(db, command); err == nil {
		_, err = fmt.Fscanf(db, ":%d", &answer)
	}
	return answer, err
}
