// SPDX-License-Identifier: GPL-3.0-or-later
// Lists that are spread over the ranks, laid end to end on the first rank.

#ifndef hotloop_Gathering_H
#define hotloop_Gathering_H

#include "List.H"
#include "UPstream.H"

#include <chrono>
#include <thread>

namespace Foam::hotloop
{

class Gathering
{
    label comm_ = 0;
    List<int> counts_;
    List<int> offsets_;
    int64_t total_ = 0;

public:

    Gathering() = default;

    //- Collective. This rank has `count` items.
    Gathering(const label count, const label comm)
    :
        comm_(comm)
    {
        for (const label each : UPstream::allGatherValues(count, comm))
        {
            counts_.push_back(int(each));
            offsets_.push_back(int(total_));
            total_ += each;
        }
    }

    int64_t total() const
    {
        return total_;
    }

    //- Where this rank's items start.
    label offset() const
    {
        return offsets_[UPstream::myProcNo(comm_)];
    }

    //- Collective. All items on the first rank: `mine` itself if it is alone, else in `room`.
    template<class T>
    const T* gather(const UList<T>& mine, List<T>& room) const
    {
        if (counts_.size() == 1)
        {
            return mine.cdata();
        }
        room.resize_nocopy(UPstream::master(comm_) ? total_ : 0);
        UPstream::gather(mine.cdata(), int(mine.size()), room.data(), counts_, offsets_, comm_);
        return room.cdata();
    }

    //- Collective. Hands each rank its part of the first rank's `all`.
    void scatter(const UList<double>& all, UList<double>& mine) const
    {
        UPstream::scatter(all.cdata(), counts_, offsets_, mine.data(), int(mine.size()), comm_);
    }
};


//- Collective. Waits asleep: ranks that spin in MPI would take the cores that the first rank works on.
inline void sleepUntilAllArrive(const label comm)
{
    UPstream::Request request;
    UPstream::barrier(comm, &request);
    while (!UPstream::finishedRequest(request))
    {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
}

}

#endif
