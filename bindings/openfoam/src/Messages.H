// SPDX-License-Identifier: GPL-3.0-or-later
// hotloop's messages, carried by OpenFOAM's own communication layer.

#ifndef hotloop_Messages_H
#define hotloop_Messages_H

#include "IPstream.H"
#include "OPstream.H"
#include "hotloop.h"

namespace Foam::hotloop
{

class Messages
{
    //- Apart from OpenFOAM's own, and below the 32767 that every MPI allows.
    static constexpr int tag = 26732;
    static constexpr auto mode = UPstream::commsTypes::nonBlocking;

    label comm_ = 0;
    //- Our requests in OpenFOAM's list: the first, if there are any, and the first that has not finished.
    label first_ = -1;
    label next_ = 0;

    static Messages& starting(void* context)
    {
        Messages& self = *static_cast<Messages*>(context);
        if (self.first_ < 0)
        {
            self.first_ = self.next_ = UPstream::nRequests();
        }
        return self;
    }

    static int send(void* context, const uint32_t to, const void* bytes, const size_t length)
    {
        return !UOPstream::write(mode, to, static_cast<const char*>(bytes), length, tag, starting(context).comm_);
    }

    static int receive(void* context, const uint32_t from, void* room, const size_t length)
    {
        UIPstream::read(mode, from, static_cast<char*>(room), length, tag, starting(context).comm_);
        return 0;
    }

    static int test(void* context, int* finished)
    {
        Messages& self = starting(context);
        while (self.next_ < UPstream::nRequests() && UPstream::finishedRequest(self.next_))
        {
            ++self.next_;
        }
        *finished = self.next_ == UPstream::nRequests();
        if (*finished)
        {
            UPstream::resetRequests(self.first_);
            self.first_ = -1;
        }
        return 0;
    }

public:

    //- Fills in the ranks of `comm`, which then point to this object.
    void connect(hotloop_ranks& ranks, const label comm)
    {
        comm_ = comm;
        ranks.rank = UPstream::parRun() ? UPstream::myProcNo(comm) : 0;
        ranks.size = UPstream::parRun() ? UPstream::nProcs(comm) : 1;
        ranks.context = this;
        ranks.start_send = send;
        ranks.start_receive = receive;
        ranks.test = test;
    }
};


//- Collective. Whether this is so on any rank.
inline bool onAnyRank(const bool isSo, const label comm)
{
    return returnReduce(isSo, orOp<bool>(), UPstream::msgType(), comm);
}

}

#endif
